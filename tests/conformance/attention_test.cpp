#include <algorithm>
#include <cmath>
#include <set>

#include "tests/conformance/attention_trial.h"

namespace gpurun::conformance {
namespace {

constexpr StepParams kAttentionStep{.seed = 0xFEDCBA987654321, .step = 70001, .first_position = 41};

void check_attention(const BackendFactory& factory, const AttentionCase& of) {
  SCOPED_TRACE(of.describe());
  AttentionTrial trial(factory, of);
  trial.run(kAttentionStep);
  trial.expect_reference();
}

TEST_P(Conformance, AttentionTakesAnyHeadSize) {
  for (const Count size : {1, 7, 16, 33, 64, 130}) {
    check_attention(GetParam(), {.lengths = {draw.between(2, 19), 0, 1},
                                 .padding = size % 3,
                                 .heads = size < 64 ? 2 : 1,
                                 .head_size = size,
                                 .causal = size % 4 == 1,
                                 .fused = size != 7,
                                 .gap = size % 5});
  }
}

TEST_P(Conformance, AttentionCrossesItsBlocks) {
  check_attention(GetParam(), {.lengths = {3, 131}, .head_size = 5, .dropout = 0.1F});
  check_attention(GetParam(), {.lengths = {197}, .head_size = 3, .causal = true, .dropout = 0.5F});
  check_attention(GetParam(), {.lengths = {64, 65}, .padding = 70, .head_size = 16, .fused = true});
}

TEST_P(Conformance, AttentionSharesKeyHeads) {
  check_attention(GetParam(), {.lengths = {9, 5}, .heads = 6, .key_heads = 2, .dropout = 0.2F});
  check_attention(GetParam(),
                  {.lengths = {70}, .heads = 2, .key_heads = 1, .causal = true, .fused = true});
}

TEST_P(Conformance, AttentionTakesScoresWhoseExponentialsOverflow) {
  check_attention(GetParam(), {.lengths = {67}, .head_size = 4, .sharpness = 200});
}

TEST_P(Conformance, AttentionGradientsMatchFiniteDifferences) {
  for (const bool causal : {false, true}) {
    AttentionTrial trial(GetParam(), {.lengths = {6, 3},
                                      .heads = 4,
                                      .key_heads = 2,
                                      .head_size = 5,
                                      .causal = causal,
                                      .dropout = causal ? 0 : 0.3F});
    trial.run(kAttentionStep);
    using Three = AttentionTrial::Three;
    const Three dx = trial.gradients();
    for (Values Three::*operand : {&Three::q, &Three::k, &Three::v}) {
      const auto forward = [&](const Values& moved) {
        Three x = trial.x;
        x.*operand = moved;
        return reference::attend(trial.shape, trial.params, trial.offsets, x).y;
      };
      EXPECT_TRUE(is_gradient(dx.*operand, forward, trial.x.*operand, trial.dy)) << causal;
    }
  }
}

TEST_P(Conformance, AttentionFollowsTheOffsetsOfEachRun) {
  AttentionTrial trial(GetParam(), {.lengths = {5, 9, 2, 7}, .padding = 50, .longest = 73});
  trial.run();
  for (const std::vector<Count>& lengths :
       {std::vector<Count>{0, 0, 73, 0}, {0, 0, 0, 0}, {1, 62, 1, 3}}) {
    SCOPED_TRACE(testing::PrintToString(lengths));
    trial.draw_batch(lengths);
    trial.run();
    trial.expect_reference();
  }
}

TEST_P(Conformance, AttentionKeepsNaNWithinItsRow) {
  AttentionTrial trial(GetParam(), {.lengths = {5, 3, 6}, .head_size = 16});
  for (Values* values : {&trial.x.q, &trial.x.k, &trial.x.v, &trial.dy})
    std::fill_n(values->begin() + Count{5} * 16, 3 * 16, kNaN);
  trial.store_inputs();
  trial.run();
  trial.expect_reference();
}

TEST_P(Conformance, AttentionNeedsNoStatistics) {
  // The keys are alike, so each result is the mean of the values so far.
  Trial trial(GetParam());
  const op::Columns ones{trial.input({1, 1, 1}), 0, 1};
  const op::Attend o{.attention = {.tokens = 3,
                                   .rows = 1,
                                   .longest = 2,
                                   .heads = 1,
                                   .key_heads = 1,
                                   .head_size = 1,
                                   .causal = true,
                                   .offsets = trial.input({0, 2}, DType::i32),
                                   .q = ones,
                                   .k = ones,
                                   .v = {trial.input({2, 4, 9}), 0, 1}},
                     .y = trial.output(3)};
  trial.run({o});
  EXPECT_TRUE(close(trial[o.y], {2, 3, 0}));
}

/// With equal scores and one-hot values, y shows which probabilities are kept.
Values attention_masks(const BackendFactory& factory, const AttentionCase& of,
                       const StepParams& params) {
  AttentionTrial trial(factory, of);
  std::ranges::fill(trial.x.q, 0);
  const Count size = of.head_size;
  for (Count i = 0; i < count_of(trial.x.v); ++i)
    trial.x.v[i] = i / size / of.heads % size == i % size ? 1 : 0;
  trial.store_inputs();
  trial.run(params);
  return trial.results().y;
}

TEST_P(Conformance, AttentionDropsByRowHeadAndQueryHoweverRowsArePacked) {
  constexpr Count kSize = 32;
  constexpr Count kRow = kSize * 2 * kSize;
  AttentionCase of{.lengths = {kSize, kSize}, .heads = 2, .head_size = kSize, .dropout = 0.5F};
  const Values whole = attention_masks(GetParam(), of, {});
  // Five standard deviations.
  EXPECT_NEAR(static_cast<double>(std::ranges::count(whole, 0.0)), kRow, 160);
  std::set<Values> masks;
  for (Count at = 0; at < 2 * kRow; at += kSize) masks.insert(slice(whole, at, kSize));
  EXPECT_EQ(std::ssize(masks), 2 * kRow / kSize);

  // Another worker holds only the second row, in a program of other sizes.
  of.lengths = {kSize};
  of.padding = 3;
  of.longest = kSize + 3;
  const Values share = attention_masks(GetParam(), of, {.first_position = 1});
  EXPECT_TRUE(same(slice(share, 0, kRow), slice(whole, kRow, kRow)));
}

}  // namespace
}  // namespace gpurun::conformance
