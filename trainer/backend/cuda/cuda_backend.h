#pragma once

#include <memory>

#include "trainer/backend/backend.h"
#include "trainer/backend/cuda/options.h"
#include "trainer/comm/communicator.h"

namespace gpurun {

/// A back end on one NVIDIA GPU. Use it from the thread that made it, and keep `communicator` alive
/// for as long as it. All ranks must make theirs together, and run programs that have collectives
/// equally often.
///
/// It throws `cuda::DriverError` if the GPU cannot be used, and an Error of
/// `Fault::collective_failed` if NCCL cannot add up a test pattern in time. After either, or any
/// `Fault::device_fault`, the process should report the error and leave by `_exit`.
[[nodiscard]] std::unique_ptr<Backend> make_cuda_backend(Communicator& communicator,
                                                         const CudaOptions& options);

}  // namespace gpurun
