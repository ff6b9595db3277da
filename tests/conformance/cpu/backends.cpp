#include <vector>

#include "tests/conformance/conformance.h"
#include "trainer/backend/cpu/cpu_backend.h"

namespace gpurun::conformance {
namespace {

std::vector<BackendFactory> backends() {
  std::vector<BackendFactory> all;
  // Three threads divide almost nothing evenly.
  for (const int threads : {1, 2, 3}) {
    all.push_back({"cpu" + std::to_string(threads),
                   [threads](Communicator& group) { return make_cpu_backend(group, threads); }});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpurun::conformance
