#include <gtest/gtest.h>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cpu/cpu_backend.h"

namespace gpurun::conformance {
namespace {

void check_first_row(const op::Matmul& shape) {
  const BackendFactory backend{"cpu2",
                               [](Communicator& group) { return make_cpu_backend(group, 2); }};
  Draw draw;
  Values first = reference::activate(Activation::relu, draw.values(2 * shape.k));
  first.back() = kNaN;
  const Values b = draw.values(shape.k * shape.n);
  const Values bias = draw.values(shape.n);
  const auto beside = [&](Activation of_others) {
    Trial trial(backend);
    op::Matmul o = shape;
    o.a = trial.input(joined(first, reference::activate(of_others, draw.values((o.m - 2) * o.k))));
    o.b = trial.input(b);
    o.bias = trial.input(bias);
    o.c = trial.output(o.m * o.n);
    trial.run({o});
    EXPECT_TRUE(close(slice(trial[o.c], o.n, o.n), Values(o.n, kNaN), 1));
    return slice(trial[o.c], 0, o.n);
  };
  EXPECT_EQ(beside(Activation::relu), beside(Activation::none));
}

/// The other rows decide whether zeros are skipped, and a prediction must not depend on them.
TEST(SparseProduct, GivesARowTheSameNumbersAsTheDenseOne) {
  check_first_row({.m = 60, .n = 77, .k = 300, .transpose_b = true});
  check_first_row({.m = 24, .n = 256, .k = 300, .transpose_b = true});
}

}  // namespace
}  // namespace gpurun::conformance
