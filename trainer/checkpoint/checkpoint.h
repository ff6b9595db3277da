#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/checkpoint/training_state.h"
#include "trainer/model/network.h"

namespace gpurun {

/// A worker's lasting tensors, as flat buffers. One that the run does not keep is empty.
struct Snapshot {
  std::vector<float> weights;
  std::vector<float> best_weights;
  std::vector<float> first_moment;
  std::vector<float> second_moment;
};

/// All that a run needs to go on, on any hardware.
struct Checkpoint {
  TrainingState state;
  Snapshot tensors;
};

/// A safetensors file with each tensor by name and in PyTorch's layout, so that it depends on no
/// device and no arena. Its last eight bytes are a checksum of all before them.
[[nodiscard]] std::string write_checkpoint(const Network& network, const Checkpoint& checkpoint);

// These throw an Error that starts at `where`: of `Fault::invalid_data` for a damaged file, and of
// `Fault::invalid_job` for one of a later format.

[[nodiscard]] TrainingState read_checkpoint_state(std::string_view bytes, const std::string& where);
[[nodiscard]] Checkpoint read_checkpoint(const Network& network, std::string_view bytes,
                                         const std::string& where);

}  // namespace gpurun
