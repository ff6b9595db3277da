#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/protocol/messages.h"

// What `gpurun predict` and `gpurun evaluate` say to `gpurun-trainer predict`, which computes for
// them, over a socket that is its standard input. OpenModel comes first; then each Compute is
// answered with one Computed. FellBack may come in between, and Failed ends it.
namespace gpurun {

inline constexpr std::string_view kPredictionMode = "predict";

/// The model, and the device to compute on.
struct OpenModel {
  static constexpr std::string_view kKind = "open_model";
  std::string version;
  std::string where;    ///< The name of the weights file.
  std::string weights;  ///< Its bytes.
  int threads = 1;
  std::string gpu;  ///< A UUID; empty for the CPU. `CudaOptions` explains the rest.
  std::string cublas;
  std::string cudnn;
  bool tf32 = false;
};

/// A chunk of rows.
struct Compute {
  static constexpr std::string_view kKind = "compute";
  std::string inputs;  ///< Whole records.
  /// Each row by itself, in place of one batch that is filled up with copies.
  bool singly = false;
  int member = 0;  ///< Which of an average's models the records are for.
};

/// The model's outputs for that chunk. A language model is given one row, and scores its next
/// token.
struct Computed {
  static constexpr std::string_view kKind = "computed";
  std::string outputs;  ///< float32, row after row.
};

inline void describe(Fields fields, OpenModel& open) {
  fields("version", open.version);
  fields("where", open.where);
  fields("threads", open.threads);
  fields("gpu", open.gpu);
  fields("cublas", open.cublas);
  fields("cudnn", open.cudnn);
  fields("tf32", open.tf32);
  fields.payload(open.weights);
}

inline void describe(Fields fields, Compute& compute) {
  fields("singly", compute.singly);
  fields("member", compute.member);
  fields.payload(compute.inputs);
}

inline void describe(Fields fields, Computed& computed) { fields.payload(computed.outputs); }

}  // namespace gpurun
