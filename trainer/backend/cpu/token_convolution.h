#pragma once

#include <cstdint>
#include <vector>

#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// A convolution of a `small_embedding`. What a token adds to the filters at a tap is the same
/// wherever it stands, so that is worked out once, and a window only adds up a line for each tap.
class TokenConvolution {
 public:
  TokenConvolution(const op::Convolve& o, const Binding& binding, const Scratch& scratch);

  /// Makes the table from the weights as they are now.
  void prepare() const;
  /// Gives `y` the results of so many rows from `first` on.
  void convolve(int part, Index first, Index rows, float* y) const;

 private:
  /// [taps, vocabulary, filters in whole vectors]
  [[nodiscard]] float* table() const;
  /// A copy, since the ids' own memory may be the result's.
  [[nodiscard]] std::int32_t* ids() const;

  op::Convolve o_;
  op::Embed embed_;
  const Kernels* kernels_;
  Scratch scratch_;
  Index line_;
  const std::int32_t* given_ids_;
  const float *embeddings_, *weights_, *bias_;
  std::vector<Index> in_order_;
};

}  // namespace gpurun::cpu
