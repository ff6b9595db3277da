#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/core/random.h"
#include "trainer/model/training_setup.h"
#include "trainer/state/slices.h"
#include "trainer/state/weights_file.h"

namespace gpurun {

/// Drawn from the seed, then overwritten by what `model.weights` has.
class InitialWeights {
 public:
  /// The setup must outlive it.
  explicit InitialWeights(const TrainingSetup& setup);

  /// In PyTorch's layout. It takes all slices of all parameters, in their order.
  void fill(const Slice& slice, std::span<float> values);

 private:
  const TrainingSetup& setup_;
  std::optional<WeightsFile> stored_;
  std::uint32_t stream_ = 0;
  Random random_;
};

/// That of `model.safetensors`. It depends on nothing but the experiment, and how many rows were
/// scored at once.
[[nodiscard]] Metadata weights_metadata(const TrainingSetup& setup, std::int64_t rows_at_once);

}  // namespace gpurun
