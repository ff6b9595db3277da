#include "trainer/backend/cpu/exact_bfloat16.h"

#include <gtest/gtest.h>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cpu/cpu_backend.h"

namespace gpurun::conformance {
namespace {

TEST(ExactBfloat16, OnlyMatricesThatLoseNothingAreNarrowed) {
  constexpr Count kCount = 64;
  const auto group = make_single_communicator();
  const auto backend = make_cpu_backend(*group, 1);
  backend->allocate(8 * kCount * 4);
  std::vector<float> weights(5 * kCount, 1.5F);
  weights[2 * kCount - 1] = 1.001F;
  backend->write(0, std::as_bytes(std::span(weights)));

  Program program;
  const auto at = [&](Count first) { return program.add({.count = kCount, .offset = first * 4}); };
  const auto times = [&](TensorId b, bool transposed) {
    program.operations.emplace_back(op::Matmul{.m = 8,
                                               .n = 8,
                                               .k = 8,
                                               .transpose_b = transposed,
                                               .a = at(6 * kCount),
                                               .b = b,
                                               .c = at(7 * kCount)});
    return b;
  };
  const TensorId exact = times(at(0), true);
  const std::array others = {times(at(kCount), true), times(at(2 * kCount), true),
                             times(at(2 * kCount), false), times(at(3 * kCount), true),
                             times(at(3 * kCount + 8), true)};
  narrow_exact_weights(std::array{&program}, 5 * kCount * 4, *backend);

  EXPECT_EQ(program[exact].dtype, DType::bf16);
  for (const TensorId id : others) EXPECT_EQ(program[id].dtype, DType::f32);
  std::vector<std::uint16_t> halves(kCount);
  backend->read(0, std::as_writable_bytes(std::span(halves)));
  EXPECT_EQ(halves, std::vector<std::uint16_t>(kCount, 0x3fc0));
}

TEST(ExactBfloat16, MatmulsAndEmbeddingsReadThem) {
  const BackendFactory backend{"cpu2",
                               [](Communicator& group) { return make_cpu_backend(group, 2); }};
  constexpr Count kInner = 301;
  Draw draw;
  for (const auto& [rows, units] : {std::pair<Count, Count>{1, 263}, {1, 9}, {20, 263}, {64, 70}}) {
    const Values a = draw.values(rows * kInner);
    const Values w = rounded_to_bf16(draw.values(units * kInner));
    const Values ids = draw.integers(rows, 0, units - 1);
    Trial trial(backend);
    const TensorId b = trial.input(w, DType::bf16);
    const TensorId c = trial.output(rows * units);
    const TensorId y = trial.output(rows * kInner);
    trial.run({op::Matmul{.m = rows,
                          .n = units,
                          .k = kInner,
                          .transpose_b = true,
                          .a = trial.input(a),
                          .b = b,
                          .c = c},
               op::Embed{rows, units, kInner, trial.input(ids, DType::i32), b, y}});
    const Values turned = reference::transpose(w, units, kInner);
    EXPECT_TRUE(close(trial[c], reference::matmul(a, turned, kInner), sum_scale(kInner)));
    EXPECT_EQ(trial[y], reference::embed(ids, w, kInner));
  }
}

}  // namespace
}  // namespace gpurun::conformance
