#include "runner/launch/slurm.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace gpurun {
namespace {

TEST(SlurmAllocation, GpusAreCountedForEachNode) {
  const char* details =
      "   NumNodes=4 NumCPUs=8\n"
      "   JOB_GRES=gpu:7\n"
      "     Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:0-1)\n"
      "     Nodes=big CPU_IDs=0,4 Mem=9 GRES=gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:3),nic:1(CNT:1)\n"
      "     Nodes=plain CPU_IDs=0 Mem=0 GRES=\n";
  const std::map<std::string, int> expected = {{"n1", 2}, {"n2", 2}, {"big", 3}, {"plain", 0}};
  EXPECT_EQ(gpus_by_node(details), expected);
}

TEST(SlurmAllocation, ABatchScriptIsInNoStep) {
  const auto names = {"SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURMD_NODENAME", "SLURM_STEP_ID"};
  for (const char* name : names) ::setenv(name, "1", 1);
  EXPECT_TRUE(current_allocation()->in_step);
  ::setenv("SLURM_STEP_ID", "-5", 1);
  EXPECT_FALSE(current_allocation()->in_step);
  for (const char* name : names) ::unsetenv(name);
}

using Words = std::vector<std::string>;

TEST(SlurmAllocation, NodeListsExpandAsSlurmWritesThem) {
  const std::pair<const char*, Words> cases[] = {
      {"n1", {"n1"}},
      {"n[1-2]", {"n1", "n2"}},
      {"gpu[08-10,12],login-1", {"gpu08", "gpu09", "gpu10", "gpu12", "login-1"}},
      {"n[9-11]", {"n9", "n10", "n11"}},
      {"r[1-2]n[01,03]-ib", {"r1n01-ib", "r1n03-ib", "r2n01-ib", "r2n03-ib"}},
      {"", {}},
      {"n[1-", {}},
      {"n[a-b]", {}},
      {"n[0-999999999]", {}},
  };
  for (const auto& [text, names] : cases) EXPECT_EQ(expand_node_list(text), names) << text;
  EXPECT_EQ(expand_counts("8(x2),4"), (std::vector{8, 8, 4}));
}

}  // namespace
}  // namespace gpurun
