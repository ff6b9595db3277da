#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/protocol/fields.h"

// How another host comes by the supervisor's data. The agent answers Supply with Supplied, or with
// Wanted and then, after the last Piece, with Supplied. It pulses until then.
namespace gpurun {

struct Supply {
  static constexpr std::string_view kKind = "supply";
  std::string experiment;       ///< `write_experiment` of the job as the user wrote it.
  std::string fingerprint;      ///< What its data must come to.
  bool first_rules = false;     ///< Whether by `Rules::first`.
  std::filesystem::path store;  ///< Where the host may have that already.
  std::string weights;          ///< The content of `model.weights`, if the job has any.
};

/// The host cannot prepare the data itself.
struct Wanted {
  static constexpr std::string_view kKind = "wanted";
  std::string reason;
};

/// The next bytes of the store.
struct Piece {
  static constexpr std::string_view kKind = "piece";
  std::string bytes;
  bool last = false;
};

/// The host's own paths, which hold for as long as its agent lives.
struct Supplied {
  static constexpr std::string_view kKind = "supplied";
  std::filesystem::path store;
  std::filesystem::path weights;
};

inline void describe(Fields fields, Supply& supply) {
  fields("experiment", supply.experiment);
  fields("fingerprint", supply.fingerprint);
  fields("first_rules", supply.first_rules);
  fields("store", supply.store);
  fields.payload(supply.weights);
}

inline void describe(Fields fields, Wanted& wanted) { fields("reason", wanted.reason); }

inline void describe(Fields fields, Piece& piece) {
  fields("last", piece.last);
  fields.payload(piece.bytes);
}

inline void describe(Fields fields, Supplied& supplied) {
  fields("store", supplied.store);
  fields("weights", supplied.weights);
}

}  // namespace gpurun
