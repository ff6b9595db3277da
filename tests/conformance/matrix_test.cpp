#include <fmt/core.h>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

std::vector<op::Matmul> matmul_shapes(Draw& draw) {
  std::vector<op::Matmul> shapes = {{.m = 1, .n = 1, .k = 1},      {.m = 1, .n = 221, .k = 440},
                                    {.m = 32, .n = 221, .k = 440}, {.m = 257, .n = 130, .k = 109},
                                    {.m = 256, .n = 1, .k = 221},  {.m = 3, .n = 7, .k = 4099},
                                    {.m = 4099, .n = 17, .k = 1},  {.m = 2, .n = 2053, .k = 65}};
  for (const Count n : kWidths) shapes.push_back({.m = draw.width(), .n = n, .k = draw.width()});
  return shapes;
}

std::string describe(const op::Matmul& o) {
  return fmt::format("m {} n {} k {}, transposed {} {}, bias {}, relu {}, accumulate {}", o.m, o.n,
                     o.k, o.transpose_a, o.transpose_b, o.bias.index >= 0, o.relu, o.accumulate);
}

void check_matmul(const BackendFactory& backend, Draw& draw, op::Matmul o, bool biased,
                  bool rectified = false) {
  const Values a =
      reference::activate(rectified ? Activation::relu : Activation::none, draw.values(o.m * o.k));
  const Values b = draw.values(o.k * o.n);
  const Values bias = draw.values_if(biased, o.n);
  const Values held = draw.values_if(o.accumulate, o.m * o.n);
  Trial trial(backend);
  o.a = trial.input(o.transpose_a ? reference::transpose(a, o.m, o.k) : a);
  o.b = trial.input(o.transpose_b ? reference::transpose(b, o.k, o.n) : b);
  o.bias = trial.input(bias);
  o.c = trial.output_onto(held, o.m * o.n);
  SCOPED_TRACE(describe(o));
  trial.run({o});

  Values expected = plus(reference::add_bias(reference::matmul(a, b, o.k), bias), held);
  if (o.relu) expected = reference::activate(Activation::relu, expected);
  EXPECT_TRUE(close(trial[o.c], expected, sum_scale(o.k)));
}

TEST_P(Conformance, Matmul) {
  for (op::Matmul o : matmul_shapes(draw)) {
    for (const int transposed : {0, 1, 2}) {
      o.transpose_a = transposed == 1;
      o.transpose_b = transposed == 2;
      o.accumulate = false;
      o.relu = draw.coin();
      check_matmul(GetParam(), draw, o, draw.coin());
      o.accumulate = true;
      o.relu = false;
      check_matmul(GetParam(), draw, o, false);
    }
  }
}

TEST_P(Conformance, MatmulOfWhatReluLeaves) {
  for (op::Matmul o : std::vector<op::Matmul>{{.m = 16, .n = 64, .k = 16},
                                              {.m = 101, .n = 221, .k = 70},
                                              {.m = 17, .n = 73, .k = 517},
                                              {.m = 256, .n = 131, .k = 601}}) {
    for (const int transposed : {0, 1, 2}) {
      o.transpose_a = transposed == 1;
      o.transpose_b = transposed == 2;
      o.accumulate = draw.coin();
      o.relu = !o.accumulate && draw.coin();
      check_matmul(GetParam(), draw, o, !o.accumulate, /*rectified=*/true);
    }
  }
}

TEST_P(Conformance, MatmulAndColumnSumGiveTheGradientsOfADenseLayer) {
  for (const op::Matmul& shape : matmul_shapes(draw)) {
    SCOPED_TRACE(describe(shape));
    const Count rows = shape.m;
    const Count units = shape.n;
    const Count inputs = shape.k;
    const Values x = draw.values(rows * inputs);
    const Values w = draw.values(units * inputs);
    const Values b = draw.values(units);
    const Values dy = draw.values(rows * units);
    Trial trial(GetParam());
    const TensorId given = trial.input(dy);
    const TensorId dx = trial.output(rows * inputs);
    const TensorId dw = trial.output(units * inputs);
    const TensorId db = trial.output(units);
    trial.run(
        {op::Matmul{.m = rows, .n = inputs, .k = units, .a = given, .b = trial.input(w), .c = dx},
         op::Matmul{.m = units,
                    .n = inputs,
                    .k = rows,
                    .transpose_a = true,
                    .a = given,
                    .b = trial.input(x),
                    .c = dw},
         op::ColumnSum{.rows = rows, .columns = units, .x = given, .y = db}});

    const auto dense = [&](const Values& input, const Values& weights, const Values& bias) {
      const Values turned = reference::transpose(weights, units, inputs);
      return reference::add_bias(reference::matmul(input, turned, inputs), bias);
    };
    const auto by_x = [&](const Values& v) { return dense(v, w, b); };
    const auto by_w = [&](const Values& v) { return dense(x, v, b); };
    const auto by_b = [&](const Values& v) { return dense(x, w, v); };
    EXPECT_TRUE(is_gradient(trial[dx], by_x, x, dy, sum_scale(units)));
    EXPECT_TRUE(is_gradient(trial[dw], by_w, w, dy, sum_scale(rows)));
    EXPECT_TRUE(is_gradient(trial[db], by_b, b, dy, sum_scale(rows)));
  }
}

TEST_P(Conformance, MatmulKeepsNaNToItsRow) {
  Values a = draw.values(5 * 19);
  a[2 * 19 + 18] = kNaN;
  const Values b = draw.values(19 * 33);
  Trial trial(GetParam());
  const TensorId c = trial.output(5 * 33);
  trial.run(
      {op::Matmul{.m = 5, .n = 33, .k = 19, .a = trial.input(a), .b = trial.input(b), .c = c}});
  EXPECT_TRUE(close(trial[c], reference::matmul(a, b, 19), sum_scale(19)));
}

TEST_P(Conformance, ColumnSum) {
  for (const auto [rows, columns] : draw.extents()) {
    for (const bool accumulate : {false, true}) {
      SCOPED_TRACE(fmt::format("{} x {}, accumulate {}", rows, columns, accumulate));
      const Values x = draw.values(rows * columns);
      const Values held = draw.values_if(accumulate, columns);
      Trial trial(GetParam());
      const TensorId y = trial.output_onto(held, columns);
      trial.run({op::ColumnSum{rows, columns, accumulate, trial.input(x), y}});
      EXPECT_TRUE(close(trial[y], plus(reference::column_sum(x, columns), held), sum_scale(rows)));
    }
  }
}

// A GPU does the two in one pass.
TEST_P(Conformance, ColumnSumOfAReluGradient) {
  for (const auto [rows, columns] : draw.extents()) {
    SCOPED_TRACE(fmt::format("{} x {}", rows, columns));
    const Values x = draw.values(rows * columns);
    const Values dy = draw.values(rows * columns);
    Trial trial(GetParam());
    const TensorId given = trial.state(dy);
    const TensorId dx = draw.coin() ? given : trial.output(rows * columns);
    const TensorId sums = trial.output(columns);
    trial.run({op::ActivateBackward{Activation::relu, given,
                                    trial.input(reference::activate(Activation::relu, x)), dx},
               op::ColumnSum{rows, columns, false, dx, sums}});
    const Values expected = reference::activate_backward(Activation::relu, x, dy);
    EXPECT_TRUE(same(trial[dx], expected));
    EXPECT_TRUE(close(trial[sums], reference::column_sum(expected, columns), sum_scale(rows)));
  }
}

// The CPU takes the three a block at a time, unless a result lies across what is yet to be read.
TEST_P(Conformance, ColumnSumOfAddedGradientsBehindARelu) {
  constexpr Count kRows = 701;
  constexpr Count kColumns = 64;
  constexpr Count kCount = kRows * kColumns;
  for (const Count shift : {Count{0}, 8 * kColumns, kCount}) {
    SCOPED_TRACE(fmt::format("the result starts {} values after a term", shift));
    const Values x = draw.values(kCount);
    const Values room = draw.values(2 * kCount);
    const Values other = draw.values(kCount);
    Trial trial(GetParam());
    const TensorId both = trial.state(room);
    const TensorId dy = trial.output(kCount);
    const TensorId dx = trial.part_of(both, shift, kCount);
    const TensorId sums = trial.output(kColumns);
    trial.run(
        {op::Activate{Activation::none, trial.part_of(both, 0, kCount), trial.input(other), dy},
         op::ActivateBackward{Activation::relu, dy,
                              trial.input(reference::activate(Activation::relu, x)), dx},
         op::ColumnSum{kRows, kColumns, false, dx, sums}});
    const Values added = rounded(plus(Values(room.begin(), room.begin() + kCount), other));
    const Values expected = reference::activate_backward(Activation::relu, x, added);
    EXPECT_TRUE(same(trial[dx], expected));
    EXPECT_TRUE(close(trial[sums], reference::column_sum(expected, kColumns), sum_scale(kRows)));
  }
}

TEST_P(Conformance, Transpose) {
  for (const auto [lines, columns] : draw.extents()) {
    const Count rows = lines * columns > 10000 ? 2 : draw.one_of({1, 3, 29});
    SCOPED_TRACE(fmt::format("{} x {} x {}", rows, lines, columns));
    const Values x = draw.values(rows * lines * columns);
    Trial trial(GetParam());
    const TensorId y = trial.output(count_of(x));
    trial.run({op::Transpose{rows, lines, columns, trial.input(x), y}});
    EXPECT_TRUE(same(trial[y], reference::transpose(x, lines, columns)));
  }
}

TEST_P(Conformance, Embed) {
  for (const auto [tokens, size] : draw.extents()) {
    // One id for all tokens; many repeats; and mostly unused ids.
    for (const Count vocabulary : {Count{1}, Count{5}, 3 * tokens + 1}) {
      const bool accumulate = draw.coin();
      SCOPED_TRACE(fmt::format("{} tokens, table {} x {}, accumulate {}", tokens, vocabulary, size,
                               accumulate));
      const Values ids = draw.integers(tokens, 0, vocabulary - 1);
      const Values table = draw.values(vocabulary * size);
      const Values dy = draw.values(tokens * size);
      const Values held = draw.values_if(accumulate, count_of(table));
      Trial trial(GetParam());
      const TensorId given = trial.input(ids, DType::i32);
      const TensorId y = trial.output(count_of(dy));
      const TensorId dtable = trial.output_onto(held, count_of(table));
      trial.run({op::Embed{tokens, vocabulary, size, given, trial.input(table), y},
                 op::EmbedBackward{tokens, vocabulary, size, accumulate, given, trial.input(dy),
                                   dtable}});

      const auto forward = [&, n = size](const Values& v) { return reference::embed(ids, v, n); };
      const double scale = sum_scale(tokens / vocabulary + 1);
      EXPECT_TRUE(same(trial[y], forward(table)));
      EXPECT_TRUE(
          close(trial[dtable], plus(reference::embed_backward(ids, dy, vocabulary), held), scale));
      EXPECT_TRUE(is_gradient(minus(trial[dtable], held), forward, table, dy, scale));
    }
  }
}

// Half are padding. A GPU with little workspace takes the tokens in two stretches.
TEST_P(Conformance, EmbedBackwardOfVeryManyTokens) {
  constexpr Count kTokens = 263001;
  constexpr Count kVocabulary = 70001;
  Values ids = draw.integers(kTokens, -kVocabulary, kVocabulary - 1);
  for (double& id : ids) id = std::max(id, 0.0);
  const Values dy = draw.integers(kTokens, -3, 3);
  Trial trial(GetParam());
  const TensorId dtable = trial.output(kVocabulary);
  trial.run({op::EmbedBackward{kTokens, kVocabulary, 1, false, trial.input(ids, DType::i32),
                               trial.input(dy), dtable}});
  EXPECT_TRUE(same(trial[dtable], reference::embed_backward(ids, dy, kVocabulary)));
}

}  // namespace
}  // namespace gpurun::conformance
