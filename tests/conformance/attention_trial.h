#pragma once

#include <string>
#include <vector>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {

/// A packed batch, and how it is attended to.
struct AttentionCase {
  std::vector<Count> lengths;
  Count padding = 0;
  Count heads = 1, key_heads = heads, head_size = 8;
  bool causal = false;
  float dropout = 0;
  /// Whether q, k and v lie in one tensor, and so their gradients; with so many other columns
  /// before each.
  bool fused = false;
  Count gap = 0;
  Count longest = 0;     ///< 0 for the longest of `lengths`.
  double sharpness = 2;  ///< `scale` times the root of the head size.

  [[nodiscard]] std::string describe() const;
};

/// Both passes of a case. Padding, and the columns that belong to nothing, are NaN in all inputs.
class AttentionTrial {
 public:
  using Three = reference::QueriesKeysValues;

  AttentionTrial(const BackendFactory& factory, const AttentionCase& of, DType type = DType::f32);

  /// Draws the inputs of a batch, for the runs from now on. They are exact in bfloat16.
  void draw_batch(const std::vector<Count>& lengths);
  /// Puts changed `offsets`, `x` and `dy` in place.
  void store_inputs();
  /// The first call compiles the program.
  void run(const StepParams& step = {});

  [[nodiscard]] reference::Attended results() const;
  /// The test fails if other columns have changed.
  [[nodiscard]] Three gradients() const;
  [[nodiscard]] reference::Attended expected_results() const;
  [[nodiscard]] Three expected_gradients() const;
  /// Holds the results and gradients of a float32 case against the reference, at `coarseness`
  /// times the tolerance.
  void expect_reference(double coarseness = 1) const;

  [[nodiscard]] std::string method_of(bool backward) const {
    return trial_.method_of(backward ? 1 : 0);
  }

  op::Attention shape;
  StepParams params;
  Values offsets, dy;
  Three x;

 private:
  Draw draw_;
  Trial trial_;
  op::AttendBackward backward_;
  bool compiled_ = false;
};

}  // namespace gpurun::conformance
