#include <gtest/gtest.h>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/program/cpu_method.h"

namespace gpurun::conformance {
namespace {

/// A reference product of this size is too slow, so some rows of it stand for all.
TEST(LargeMatmul, GoesToTheLibraryAndAgreesWithTheReference) {
  const BackendFactory backend{"cpu4",
                               [](Communicator& group) { return make_cpu_backend(group, 4); }};
  Draw draw;
  for (const int transposed : {0, 1, 2}) {
    op::Matmul o{.m = 645,
                 .n = 691,
                 .k = 607,
                 .transpose_a = transposed == 1,
                 .transpose_b = transposed == 2,
                 .relu = transposed == 2,
                 .accumulate = transposed == 1};
    const cpu::Layout layout = cpu::layout_of({}, o, 4);
    ASSERT_EQ(layout.method, cpu::Method::library);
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
    for (const Count row : {0, 321, 322, 644}) {
      Values expected =
          reference::add_bias(reference::matmul(slice(a, row * o.k, o.k), b, o.k), bias);
      if (o.accumulate) expected = plus(expected, slice(held, row * o.n, o.n));
      if (o.relu) expected = reference::activate(Activation::relu, expected);
      EXPECT_TRUE(close(slice(c, row * o.n, o.n), expected, sum_scale(o.k))) << transposed << row;
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
