#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/protocol/fields.h"

// How another host comes by the supervisor's data. The agent answers ProvideData with DataReady, or
// with DataMissing and then, after the last DataChunk, with DataReady. It sends KeepAlive until
// then.
namespace gpurun {

struct ProvideData {
  static constexpr std::string_view kKind = "supply";
  std::string experiment;       ///< `write_experiment` of the job as the user wrote it.
  std::string fingerprint;      ///< What its data must come to.
  std::int64_t rules = 0;       ///< The `PreprocessingRules` for that.
  std::filesystem::path store;  ///< Where the host may have that already.
  std::string weights;          ///< The content of `model.weights`, if the job has any.
  std::string description;  ///< `ModelSpec::description`. The weights come as rank 0 asks for them.
};

/// The host cannot prepare the data itself.
struct DataMissing {
  static constexpr std::string_view kKind = "wanted";
  std::string reason;
};

/// The next bytes of the store.
struct DataChunk {
  static constexpr std::string_view kKind = "piece";
  std::string bytes;
  bool last = false;
};

/// The host's own paths, which hold for as long as its agent lives.
struct DataReady {
  static constexpr std::string_view kKind = "supplied";
  std::filesystem::path store;
  std::filesystem::path weights;
};

inline void describe(Fields fields, ProvideData& request) {
  fields("experiment", request.experiment);
  fields("fingerprint", request.fingerprint);
  fields("rules", request.rules);
  fields("store", request.store);
  fields("description", request.description);
  fields.payload(request.weights);
}

GPURUN_FIELDS(DataMissing, reason);

inline void describe(Fields fields, DataChunk& chunk) {
  fields("last", chunk.last);
  fields.payload(chunk.bytes);
}

GPURUN_FIELDS(DataReady, store, weights);

}  // namespace gpurun
