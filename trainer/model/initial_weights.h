#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <functional>
#include "common/core/random.h"
#include "trainer/model/training_setup.h"
#include "trainer/state/slices.h"
#include "trainer/state/weights_file.h"

namespace gpurun {

/// Drawn from the seed, unless `model.weights` or the pretrained model has them.
class InitialWeights {
 public:
  /// Fills a slice from the pretrained model, which may be in another process.
  using ReadPretrained = std::function<void(const Slice&, std::span<float>)>;

  /// The setup must outlive it.
  InitialWeights(const TrainingSetup& setup, ReadPretrained read_pretrained);

  /// In PyTorch's layout. It takes all slices of a parameter of the setup's network, in their
  /// order.
  void fill(const Slice& slice, std::span<float> values);

 private:
  [[nodiscard]] bool is_pretrained(const Parameter& parameter) const;
  void draw(const Slice& slice, std::span<float> values);

  const TrainingSetup& setup_;
  ReadPretrained read_pretrained_;
  std::optional<WeightsFile> stored_;
  Random random_;
};

/// That of `model.safetensors`. It depends on nothing but the experiment, and how many rows were
/// scored at once and on which kind of device.
[[nodiscard]] Metadata weights_metadata(const TrainingSetup& setup, std::int64_t rows_at_once,
                                        bool on_gpu);

}  // namespace gpurun
