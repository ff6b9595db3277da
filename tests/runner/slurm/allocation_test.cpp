#include "runner/hosts/allocation.h"

#include <gtest/gtest.h>

namespace gpurun {
namespace {

TEST(Allocation, GpusAreCountedForEachNode) {
  const char* details =
      "   NumNodes=4 NumCPUs=8\n"
      "   JOB_GRES=gpu:7\n"
      "     Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:0-1)\n"
      "     Nodes=big CPU_IDs=0,4 Mem=9 GRES=gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:3),nic:1(CNT:1)\n"
      "     Nodes=plain CPU_IDs=0 Mem=0 GRES=\n";
  const std::map<std::string, int> expected = {{"n1", 2}, {"n2", 2}, {"big", 3}, {"plain", 0}};
  EXPECT_EQ(gpus_by_node(details), expected);
}

}  // namespace
}  // namespace gpurun
