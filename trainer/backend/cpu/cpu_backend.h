#pragma once

#include <memory>

#include "trainer/backend/backend.h"
#include "trainer/comm/communicator.h"

namespace gpurun {

/// A back end on oneDNN and OpenMP. Use it from the thread that made it, and keep `communicator`
/// alive for as long as it.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend(Communicator& communicator, int threads);

}  // namespace gpurun
