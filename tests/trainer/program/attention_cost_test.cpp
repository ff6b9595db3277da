#include <gtest/gtest.h>

#include "trainer/program/batched_attention.h"
#include "trainer/program/operation_info.h"
#include "trainer/program/padded_attention.h"
#include "trainer/program/workspace.h"

namespace gpurun {
namespace {

TEST(AttentionCost, FlopsAreThoseOfEquallyLongRows) {
  op::Attention a{
      .tokens = 30, .rows = 3, .longest = 20, .heads = 4, .key_heads = 2, .head_size = 8};
  EXPECT_EQ(flops_of(op::Attend{a}), 2 * 2 * (3 * 10 * 10) * (4 * 8));
  EXPECT_EQ(flops_of(op::AttendBackward{a}), 2 * flops_of(op::Attend{a}));
  a.causal = true;
  EXPECT_EQ(flops_of(op::Attend{a}), 2 * 2 * (3 * 55) * (4 * 8));
  a.tokens = a.rows = 0;
  EXPECT_EQ(flops_of(op::Attend{a}), 0);
}

TEST(AttentionCost, CudnnIsAskedForTheSamePlanAtAnyTokenCount) {
  EXPECT_EQ(PaddedAttention({2048, 32, 128, 12, 12, 64}, true),
            PaddedAttention({4096, 32, 128, 12, 12, 64}, true));
}

TEST(AttentionCost, ThePlannedWorkspaceHoldsTheLargestBlocksOfBert) {
  for (const auto& [longest, rows_at_once] : {std::pair{128, 32}, {512, 4}}) {
    Program program;
    op::Attention a{std::int64_t{32} * longest, 32, longest, 12, 12, 64, 0.125F, false, 0.1F};
    a.q.tensor = program.add({.dtype = DType::bf16});
    program.operations = {op::AttendBackward{a}};
    const std::int64_t most = gpu_workspace_for(program).most;
    EXPECT_LE(most, 256 << 20);
    EXPECT_EQ(BatchedAttention(program, a, true).rows_within(most), rows_at_once);
  }
}

}  // namespace
}  // namespace gpurun
