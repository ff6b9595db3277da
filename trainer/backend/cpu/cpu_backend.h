#pragma once

#include <memory>

#include "trainer/backend/backend.h"
#include "trainer/comm/communicator.h"

namespace gpurun {

namespace cpu {
struct Kernels;
}

/// A back end on `threads` threads. Use it from the thread that made it, and keep `communicator`
/// alive for as long as it.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, int threads);
/// The same with other kernels than the fastest that the processor can run.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, int threads,
                                                        const cpu::Kernels& kernels);

}  // namespace gpurun
