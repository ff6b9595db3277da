#pragma once

#include <string>
#include <vector>

#include "trainer/state/safetensors.h"
#include "trainer/train/replica.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Hands the observer a safetensors file of these tensors, in pieces of about `kSliceBytes` that
/// come straight from the device. Returns each tensor's checksum.
std::vector<std::string> stream_tensors(SavedFile file, const std::vector<SavedTensor>& tensors,
                                        const Metadata& metadata, Replica& replica,
                                        TrainingObserver& observer);

}  // namespace gpurun
