#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/conformance/cpu/sixteen_lanes.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/backend/cpu/loops.h"

namespace gpurun::conformance {
namespace {

std::vector<BackendFactory> backends() {
  std::vector<BackendFactory> all;
  // Three threads divide almost nothing evenly.
  for (const int threads : {1, 2, 3}) {
    all.push_back({"cpu" + std::to_string(threads),
                   [threads](Communicator& group) { return make_cpu_backend(group, threads); }});
  }
  const auto add = [&](const std::string& name, const cpu::Kernels& kernels) {
    all.push_back({name, [&](Communicator& group) { return make_cpu_backend(group, 2, kernels); }});
  };
  add("cpu2_baseline", cpu::baseline_kernels());
  add("cpu2_sixteen_lanes", sixteen_lane_kernels());
#if defined(__x86_64__)
  // The first three have the widest kernels that the processor can run.
  if (cpu::instruction_set() == cpu::InstructionSet::avx512) add("cpu2_avx2", cpu::avx2_kernels());
#endif
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpurun::conformance
