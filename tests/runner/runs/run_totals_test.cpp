#include "runner/runs/checkpoints/run_totals.h"

#include <gtest/gtest.h>

namespace gpurun {
namespace {

Plan two_workers(const std::string& device, const std::string& name, const std::string& host) {
  return {.workers = {2, {.host = host, .device = device, .name = name}}};
}

const std::vector<WorkDone>& work_done() {
  static const std::vector<WorkDone> all = {{300, {.loop = 1, .compute = 1}},
                                            {100, {.loop = 2, .compute = 2, .checkpoint = 0.5}}};
  return all;
}

TEST(RunTotals, SpeedIsAllRowsOverTheLongestLoop) {
  EXPECT_EQ(RunTotals{}.plus(two_workers("cpu", "A", "a"), work_done()).samples_per_second(), 200);
  EXPECT_EQ(RunTotals{}.samples_per_second(), 0);
}

TEST(RunTotals, ARankGoesOnCountingOnTheSameKindOfDevice) {
  const Plan later = two_workers("gpu", "H100", "b");
  const RunTotals totals =
      RunTotals{}.plus(two_workers("gpu", "H100", "a"), work_done()).plus(later, work_done());
  EXPECT_EQ(totals.samples_of(later, 0), 600);
  EXPECT_EQ(totals.samples_of(later, 1), 200);
  EXPECT_EQ(totals.seconds.compute, 3);
  EXPECT_EQ(totals.seconds.checkpoint, 1);
}

TEST(RunTotals, NoDeviceIsGivenTheRowsOfAnother) {
  const Plan gpus = two_workers("gpu", "H100", "a");
  const Plan cpus = two_workers("cpu", "EPYC", "a");
  const RunTotals totals = RunTotals{}.plus(gpus, work_done()).plus(cpus, {{7}, {5}});
  EXPECT_EQ(totals.samples_of(gpus, 0), 300);
  EXPECT_EQ(totals.samples_of(cpus, 0), 7);
  EXPECT_EQ(totals.timed_samples, 412);
}

}  // namespace
}  // namespace gpurun
