#include "trainer/program/cpu_method.h"

#include <gtest/gtest.h>

#include "common/core/random.h"
#include "trainer/program/passes.h"
#include "trainer/program/workspace.h"

namespace gpurun::cpu {
namespace {

WindowAxis slide(Index input, Index size, Index stride = 1, Index pad = 0) {
  return {input, (input + 2 * pad - size) / stride + 1, size, stride, pad};
}

/// A convolution and a pool, forwards and backwards, with a place for each tensor.
struct Block {
  Block(const Window& window, Index filters, Index size, Index stride) {
    const auto next = [&] {
      return program.add({.count = 64, .offset = std::ssize(program.tensors) * kAlignment});
    };
    const Window pool{window.rows, filters, slide(window.height.output, size, stride),
                      slide(window.width.output, size, stride)};
    convolve = {.window = window, .filters = filters, .x = next(), .weights = next(), .y = next()};
    const op::Pool forward{op::PoolKind::max, pool, convolve.y, next(), next()};
    unpool = {op::PoolKind::max, pool, next(), forward.choice, next()};
    backward = {window, filters, unpool.dx, convolve.weights, next()};
    const op::ConvolveWeightGradient gradient{window,     filters,   false,
                                              convolve.x, unpool.dx, next()};
    program.operations = {convolve, forward, unpool, gradient, backward};
  }

  Program program;
  op::Convolve convolve;
  op::PoolBackward unpool;
  op::ConvolveBackward backward;
};

const Window kFiveByFive{8, 3, slide(14, 5), slide(14, 5)};

TEST(CpuLayout, AGradientIsListedIfItIsMostlyZerosAndNothingElseReadsIt) {
  Block block(kFiveByFive, 10, 2, 2);
  EXPECT_EQ(layout_of(block.program, block.backward, 2).method, Method::sparse);
  block.program.operations.emplace_back(op::ColumnSum{.x = block.unpool.dx});
  EXPECT_EQ(layout_of(block.program, block.backward, 2).method, Method::direct);

  const Block overlapping(kFiveByFive, 10, 2, 1);
  EXPECT_FALSE(has_sparse_gradient(overlapping.program, overlapping.unpool));
}

TEST(CpuLayout, APoolIsDoneWithinAConvolutionUnlessThatWouldSpoilATensor) {
  const Block block(kFiveByFive, 10, 2, 2);
  const op::Pool* pool = fused_pool(block.program, block.convolve.y);
  ASSERT_NE(pool, nullptr);

  Program changed = block.program;
  changed[pool->y].offset = changed[block.convolve.x].offset;
  EXPECT_EQ(fused_pool(changed, block.convolve.y), nullptr);
  changed = block.program;
  changed.operations.emplace_back(op::ActivateBackward{.saved = block.convolve.y});
  EXPECT_EQ(fused_pool(changed, block.convolve.y), nullptr);
}

TEST(CpuLayout, WinogradIsForSmallSquaresWhereItHalvesTheWork) {
  const auto method = [](Index channels, const WindowAxis& axis) {
    const Block block({8, channels, axis, axis}, 32, 1, 1);
    return layout_of(block.program, block.convolve, 2).method;
  };
  EXPECT_EQ(method(16, slide(7, 3, 1, 1)), Method::winograd);
  EXPECT_EQ(method(512, slide(7, 3, 1, 1)), Method::wide_winograd);
  EXPECT_EQ(method(16, slide(5, 3, 1, 1)), Method::direct);
  EXPECT_EQ(method(16, slide(16, 3, 2, 1)), Method::direct);
  EXPECT_EQ(method(3, slide(16, 3, 1, 1)), Method::direct);
  EXPECT_EQ(method(16, slide(12, 5)), Method::winograd);
  EXPECT_EQ(method(16, slide(7, 5)), Method::direct);
  EXPECT_EQ(method(16, slide(16, 7)), Method::direct);
}

TEST(CpuLayout, TheGradientsOfFewTokensGoByTheirTableIfNothingComesBetween) {
  Block block({8, 16, {}, slide(50, 7)}, 32, 1, 1);
  Program& program = block.program;
  const auto gradient = std::get<op::ConvolveWeightGradient>(program.operations[3]);
  const auto method = [&] { return layout_of(program, gradient, 2).method; };
  const TensorId ids = program.add({.dtype = DType::i32});
  const op::Embed embed{400, 90, 16, ids, program.add({}), block.convolve.x};
  program.operations.insert(program.operations.begin(), embed);
  EXPECT_EQ(method(), Method::direct) << "a frozen embedding";
  program.operations.emplace_back(
      op::EmbedBackward{400, 90, 16, false, ids, block.backward.dx, program.add({})});
  EXPECT_EQ(method(), Method::lookup);
  std::get<op::Embed>(program.operations.front()).vocabulary = 9000;
  EXPECT_EQ(method(), Method::direct);
  program.operations.front() = embed;
  program.operations.insert(program.operations.end() - 1, op::AllReduce{});
  EXPECT_EQ(method(), Method::direct);
}

TEST(CpuLayout, ThreadsAddUpTheirOwnRowsWhereTheWeightsAreFewer) {
  const auto method = [](Index units, Index rows, int threads) {
    return layout_of({}, op::Matmul{.m = units, .n = units, .k = rows, .transpose_a = true},
                     threads)
        .method;
  };
  EXPECT_EQ(method(128, 256, 2), Method::by_terms);
  EXPECT_EQ(method(128, 256, 1), Method::direct);
  EXPECT_EQ(method(128, 256, 16), Method::direct);
  EXPECT_EQ(method(300, 256, 2), Method::direct);
}

/// The plan counts on that, for an epoch's short last batch.
TEST(CpuLayout, FewerRowsNeverNeedMoreMemory) {
  Random random(0, RandomStream::shuffle);
  const auto up_to = [&](std::uint32_t most) { return Index{1} + random.below(most); };
  for (int trial = 0; trial < 200; ++trial) {
    const WindowAxis axis = slide(8 + up_to(20), 1 + up_to(4), up_to(2), up_to(2) - 1);
    const Index channels = up_to(300);
    const Index filters = up_to(300);
    const Index pool = up_to(2);
    const auto threads = static_cast<int>(up_to(12));
    const Index units = up_to(3000);
    Index convolution = 0;
    Index dense = 0;
    for (Index rows = 1; rows < 3000; rows += 1 + rows / 4) {
      const Block block({rows, channels, axis, axis}, filters, pool, pool);
      ASSERT_GE(cpu_workspace_bytes(block.program, threads), convolution) << trial;
      convolution = cpu_workspace_bytes(block.program, threads);
      Program layer{
          .operations = {op::Matmul{.m = rows, .n = units, .k = 9 * filters, .transpose_b = true},
                         op::Matmul{.m = units, .n = 9 * filters, .k = rows, .transpose_a = true}}};
      if (trial % 2 == 0) let_matmuls_round(layer);
      ASSERT_GE(cpu_workspace_bytes(layer, threads), dense) << trial;
      dense = cpu_workspace_bytes(layer, threads);
    }
  }
}

}  // namespace
}  // namespace gpurun::cpu
