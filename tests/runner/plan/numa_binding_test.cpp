#include "runner/plan/numa_binding.h"

#include <gtest/gtest.h>

namespace gpurun {
namespace {

using Cpus = std::vector<int>;

TEST(ProgramBinding, FollowsEachWorkersGpu) {
  // Two sockets of two NUMA nodes, with three cores each. Core N has the threads N and N + 12, and
  // a node's first core has a cache to itself.
  std::vector<CpuPlace> places;
  for (int cpu = 0; cpu < 24; ++cpu) {
    const int core = cpu % 12;
    places.push_back({cpu, core, core % 3 == 2 ? core - 1 : core, core / 6 * 6});
  }
  const Cpus first = {0, 1, 2, 12, 13, 14};
  const Cpus last = {9, 10, 11, 21, 22, 23};
  const std::vector<Gpu> gpus = {{.cpus = first}, {.cpus = last}, {.cpus = first}};
  const Cpus left = {0, 1, 2, 3, 4, 5, 12, 13, 14, 15, 16, 17};
  const Cpus right = {6, 7, 8, 9, 10, 11, 18, 19, 20, 21, 22, 23};
  const std::pair<NumaBinding, std::vector<Cpus>> cases[] = {
      {NumaBinding::node, {first, last, first}},
      {NumaBinding::socket, {left, right, left}},
      {NumaBinding::exclusive, {{0, 1, 12, 13}, last, {2, 14}}},
      {NumaBinding::core_complex, {{1, 2, 13, 14}, {10, 11, 22, 23}, {0, 12}}},
  };
  for (const auto& [binding, expected] : cases) {
    EXPECT_EQ(bind_workers(binding, gpus, 3, places), expected);
  }
}

TEST(ProgramBinding, LeavesNoWorkerWithoutACpu) {
  const std::vector<CpuPlace> places = {{.cpu = 4, .core = 4}, {.cpu = 5, .core = 5}};
  const std::vector<Gpu> far = {{.cpus = {0}}};
  EXPECT_EQ(bind_workers(NumaBinding::node, far, 1, places), (std::vector<Cpus>{{4, 5}}));
  EXPECT_EQ(bind_workers(NumaBinding::exclusive, {}, 3, places),
            (std::vector<Cpus>{{4}, {5}, {4}}));
}

}  // namespace
}  // namespace gpurun
