#include <gtest/gtest.h>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/backend/cpu/onednn.h"
#include "trainer/program/cpu_method.h"

namespace gpurun::conformance {
namespace {

/// Whether some rows, which stand for all, are the product of the operands after `prepare`.
void expect_product(op::Matmul o, int threads, Values (*prepare)(Values)) {
  const BackendFactory backend{
      "cpu", [threads](Communicator& group) { return make_cpu_backend(group, threads); }};
  Draw draw;
  const Values a = draw.values(o.m * o.k);
  const Values b = draw.values(o.k * o.n);
  const Values bias = draw.values_if(!o.accumulate, o.n);
  const Values held = draw.values_if(o.accumulate, o.m * o.n);
  Trial trial(backend);
  o.a = trial.input(o.transpose_a ? reference::transpose(a, o.m, o.k) : a);
  o.b = trial.input(o.transpose_b ? reference::transpose(b, o.k, o.n) : b);
  o.bias = trial.input(bias);
  o.c = trial.output_onto(held, o.m * o.n);
  trial.run({o});

  const Values c = trial[o.c];
  const Values factors = prepare(b);
  for (const Count row : {Count{0}, o.m / 3, o.m / 2 - 1, o.m / 2, o.m - 1}) {
    Values expected = reference::matmul(prepare(slice(a, row * o.k, o.k)), factors, o.k);
    expected = reference::add_bias(expected, bias);
    if (o.accumulate) expected = plus(expected, slice(held, row * o.n, o.n));
    if (o.relu) expected = reference::activate(Activation::relu, expected);
    EXPECT_TRUE(close(slice(c, row * o.n, o.n), expected, sum_scale(o.k))) << "row " << row;
  }
}

Values unchanged(Values values) { return values; }

/// `transposed` is 1 for a weight gradient, and 2 for a forward pass.
op::Matmul matmul_of(Count m, Count n, Count k, int transposed) {
  return {.m = m,
          .n = n,
          .k = k,
          .transpose_a = transposed == 1,
          .transpose_b = transposed == 2,
          .relu = transposed == 2,
          .accumulate = transposed == 1};
}

TEST(LargeMatmul, GoesToTheLibraryAndAgreesWithTheReference) {
  for (const int transposed : {0, 1, 2}) {
    SCOPED_TRACE(transposed);
    const op::Matmul o = matmul_of(645, 691, 607, transposed);
    ASSERT_EQ(cpu::layout_of({}, o, 4).method, cpu::Method::library);
    expect_product(o, 4, unchanged);
  }
}

TEST(LargeMatmul, ThatMayRoundDoesSoWhereTheProcessorMultipliesBf16) {
  // One block, and then several with a rest along each axis in turn. Threads divide the terms of
  // the last one's weight gradient.
  for (const auto [m, n, k] : std::vector<std::array<Count, 3>>{
           {163, 171, 157}, {1563, 53, 67}, {49, 1001, 91}, {55, 61, 1543}}) {
    for (const int transposed : {0, 1, 2}) {
      SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", " << transposed);
      op::Matmul o = matmul_of(m, n, k, transposed);
      o.may_round = true;
      ASSERT_TRUE(cpu::rounds_operands(o));
      for (const int threads : {1, 3})
        expect_product(o, threads, cpu::multiplies_bf16() ? rounded_to_bf16 : unchanged);
    }
  }
}

TEST(SmallMatmul, NeverRounds) {
  op::Matmul o = matmul_of(40, 200, 300, 2);
  o.may_round = true;
  expect_product(o, 2, unchanged);
}

}  // namespace
}  // namespace gpurun::conformance
