#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/conformance/cuda/gpu_under_test.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/program/workspace.h"

namespace gpurun::conformance {
namespace {

BackendFactory with_own_kernels(const char* name, bool graphs) {
  const auto make = [graphs](Communicator& group) {
    CudaOptions options = gpu_under_test().options;
    options.cublas = options.cudnn = "";
    options.graphs &= graphs;
    options.workspace_bytes = kLeastGpuWorkspace;
    return make_cuda_backend(group, options);
  };
  return {name, make, [] { return gpu_under_test().obstacle; }};
}

std::vector<BackendFactory> backends() {
  return {{"cuda_libraries",
           [](Communicator& group) { return make_cuda_backend(group, gpu_under_test().options); },
           [] { return gpu_under_test().library_obstacle(); }},
          with_own_kernels("cuda_kernels", true),
          with_own_kernels("cuda_eager", false)};
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpurun::conformance
