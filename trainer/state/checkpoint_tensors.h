#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <optional>
#include "trainer/layers/network.h"
#include "trainer/program/objective_config.h"
#include "trainer/state/slices.h"

namespace gpurun {

/// One of a worker's flat buffers that last from step to step.
enum class StateBuffer : std::uint8_t { weights, best_weights, first_moment, second_moment };

/// A parameter's part of a buffer, under the name that a file gives it. Files hold tensors by name
/// and in PyTorch's layout, so they depend on no device and no number of workers.
struct SavedTensor {
  std::string name;
  StateBuffer buffer = StateBuffer::weights;
  const Parameter* parameter = nullptr;
  /// Under sharding a file has only these values of it, as they lie in memory.
  std::optional<Slice> part;
};

/// In the name of a part, this stands between its tensor's name and its first value's index.
inline constexpr char kPartMark = '@';

/// Before a parameter's name, this asks the supervisor for its values in the pretrained model.
inline constexpr const char* kPretrainedTensor = "pretrained/";

/// Those of `model.safetensors`.
[[nodiscard]] std::vector<SavedTensor> model_tensors(const Network& network);
/// All that has changed since a run began, such as "first_moment/output.bias".
[[nodiscard]] std::vector<SavedTensor> checkpoint_tensors(const Network& network,
                                                          const OptimizerConfig& rule,
                                                          bool with_best);

}  // namespace gpurun
