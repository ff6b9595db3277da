#include <algorithm>
#include <numeric>
#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

TEST_P(Conformance, Multiply) {
  for (const Count count : {1, 7, 64, 20'001}) {
    const Values a = draw.values(count);
    const Values b = draw.values(count);
    Trial trial(GetParam());
    const TensorId second = trial.input(b);
    const TensorId scaled = trial.output(count);
    const TensorId product = trial.state(a);
    trial.run({op::Multiply{.gain = 3, .a = second, .y = scaled},
               op::Multiply{0.5F, product, second, product}});
    EXPECT_TRUE(close(trial[scaled], times(b, 3)));
    EXPECT_TRUE(close(trial[product], times(reference::scale_by(a, b), 0.5)));
  }
}

TEST_P(Conformance, Partition) {
  for (const Count count : {1, 7, 256, 3001}) {
    const Values keys = draw.integers(count, -3, 4);
    Values order(count);
    std::iota(order.begin(), order.end(), 0);
    const auto key_at = [&](double i) { return keys[static_cast<Count>(i)]; };
    std::ranges::stable_partition(order, [&](double i) { return key_at(i) >= 0; });
    Values sorted;
    for (const double i : order) sorted.push_back(key_at(i));
    Trial trial(GetParam());
    const op::Partition o{count, trial.input(keys, DType::i32), trial.output(count, DType::i32),
                          trial.output(count, DType::i32)};
    trial.run({o});
    EXPECT_TRUE(same(trial[o.order], order));
    EXPECT_TRUE(same(trial[o.sorted], sorted));
  }
}

TEST_P(Conformance, Rotate) {
  constexpr Count kTokens = 37;
  constexpr Count kHeads = 3;
  for (const Count half : {1, 5, 32}) {
    const Count size = 2 * half;
    const Values x = draw.values(kTokens * kHeads * size);
    const Values table = draw.values(9 * size);
    const Values positions = draw.integers(kTokens, 0, 8);
    Trial trial(GetParam());
    const TensorId places = trial.input(positions, DType::i32);
    const TensorId turns = trial.input(table);
    const TensorId forward = trial.output(count_of(x));
    const TensorId back = trial.state(x);
    trial.run({op::Rotate{kTokens, kHeads, size, false, trial.input(x), places, turns, forward},
               op::Rotate{kTokens, kHeads, size, true, back, places, turns, back}});
    for (const double sign : {1.0, -1.0}) {
      Values expected;
      for (Count at = 0; at < count_of(x); ++at) {
        const Count turn = static_cast<Count>(positions[at / size / kHeads]) * size + at % half;
        const double partner = at % size < half ? -x[at + half] : x[at - half];
        expected.push_back(x[at] * table[turn] + partner * sign * table[turn + half]);
      }
      EXPECT_TRUE(close(trial[sign > 0 ? forward : back], expected)) << half;
    }
  }
}

TEST_P(Conformance, AttendCached) {
  constexpr Count kEarlier = 19;
  constexpr Count kSize = 6;
  constexpr Count kWidth = 2 * kSize;
  for (const Count tokens : {1, 5}) {
    const Count all = kEarlier + tokens;
    const op::Attention whole{.tokens = all,
                              .rows = 1,
                              .longest = all,
                              .heads = 4,
                              .key_heads = 2,
                              .head_size = kSize,
                              .scale = 2,
                              .causal = true};
    const reference::QueriesKeysValues x{draw.values(all * 2 * kWidth), draw.values(all * kWidth),
                                         draw.values(all * kWidth)};
    Values filled;
    for (Count token = 0; token < all; ++token) {
      filled = joined(joined(filled, slice(x.k, token * kWidth, kWidth)),
                      slice(x.v, token * kWidth, kWidth));
    }
    Trial trial(GetParam());
    const auto newest = [&](const Values& values, Count width) {
      return op::Columns{trial.input(slice(values, kEarlier * width, tokens * width)), 0, width};
    };
    op::AttendCached o{.attention = whole, .room = all};
    o.attention.tokens = tokens;
    o.attention.q = newest(x.q, 2 * kWidth);
    o.attention.k = newest(x.k, kWidth);
    o.attention.v = newest(x.v, kWidth);
    o.cache = trial.state(
        joined(slice(filled, 0, kEarlier * 2 * kWidth), Values(tokens * 2 * kWidth, kNaN)));
    o.scores = trial.output(tokens * whole.heads * all);
    o.y = trial.output(tokens * 2 * kWidth);
    trial.run({o}, {.params = {.first_position = kEarlier}});
    const Values expected = reference::attend(whole, {}, {0, static_cast<double>(all)}, x).y;
    EXPECT_TRUE(close(trial[o.y], slice(expected, kEarlier * 2 * kWidth, tokens * 2 * kWidth)));
    EXPECT_TRUE(same(trial[o.cache], filled));
  }
}

TEST_P(Conformance, MatmulOfOneRow) {
  constexpr Count kInner = 259;
  constexpr Count kOuter = 263;
  const Values a = draw.values(kInner);
  const Values b = draw.values(kInner * kOuter);
  const Values held = draw.values(kOuter);
  Trial trial(GetParam());
  const TensorId row = trial.input(a);
  const TensorId with_bias = trial.output(kOuter);
  const TensorId added = trial.state(held);
  trial.run({op::Matmul{.m = 1,
                        .n = kOuter,
                        .k = kInner,
                        .a = row,
                        .b = trial.input(b),
                        .bias = trial.input(held),
                        .c = with_bias},
             op::Matmul{.m = 1,
                        .n = kOuter,
                        .k = kInner,
                        .transpose_b = true,
                        .accumulate = true,
                        .a = row,
                        .b = trial.input(reference::transpose(b, kInner, kOuter)),
                        .c = added}});
  const Values expected = plus(reference::matmul(a, b, kInner), held);
  EXPECT_TRUE(close(trial[with_bias], expected, sum_scale(kInner)));
  EXPECT_TRUE(close(trial[added], expected, sum_scale(kInner)));
}

}  // namespace
}  // namespace gpurun::conformance
