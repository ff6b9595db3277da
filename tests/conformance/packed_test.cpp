// The operations that bring packed tokens into a batch, and that move or drop them.
#include <fmt/core.h>

#include <algorithm>

#include "tests/conformance/aligned_bytes.h"
#include "tests/conformance/trial.h"
#include "trainer/program/passes.h"

namespace gpurun::conformance {
namespace {

using TokenPart = op::LoadTokens::Part;

/// Records of a number and then a packed text, with two targets.
class TextStore {
 public:
  static constexpr Count kRows = 19, kLongest = 11, kOffset = 4, kPaddingId = 1;
  static constexpr RecordFormat kText{Encoding::packed, 1 + kLongest, 0, 1 + kLongest, 2};
  static constexpr Count kRecordBytes = kOffset + kText.input_bytes();

  explicit TextStore(Draw& draw) {
    for (Count row = 0; row < kRows; ++row) {
      const Count length = row == 0 ? kLongest : draw.between(1, kLongest);
      const Values& ids = ids_.emplace_back(draw.integers(length, 0, 3));
      const Values& marks = marks_.emplace_back(draw.integers(length, 0, 1));
      inputs_.append(-1.0F);
      inputs_.append(static_cast<std::int32_t>(length));
      for (Count i = 0; i < kLongest; ++i)
        inputs_.append(static_cast<std::int32_t>(i < length ? ids[i] + marks[i] * kMarked : 0));
      for (const Count target : {row, -row}) targets_.append(static_cast<float>(target));
    }
    records = {{Encoding::packed, kRecordBytes / 4, 0, kRecordBytes / 4, 2},
               kRows,
               inputs_.view(),
               targets_.view()};
  }

  [[nodiscard]] Values part_of(Count row, TokenPart part, Count padding_id) const {
    const Values& ids = ids_[row];
    if (part != TokenPart::position) return part == TokenPart::id ? ids : marks_[row];
    const auto pad = static_cast<double>(padding_id);
    Values positions;
    for (auto id = ids.begin(); id != ids.end(); ++id) {
      const auto others = static_cast<double>(id - ids.begin() - std::count(ids.begin(), id, pad));
      positions.push_back(*id == pad ? pad : pad + 1 + others);
    }
    return positions;
  }

  Records records;

 private:
  AlignedBytes inputs_, targets_;
  std::vector<Values> ids_, marks_;
};

void check_token_loads(const BackendFactory& backend, Draw& draw, Count rows) {
  SCOPED_TRACE(fmt::format("{} rows", rows));
  const TextStore stores[] = {TextStore(draw), TextStore(draw)};
  const Count tokens = rows * TextStore::kLongest;
  Trial trial(backend);
  const TensorId offsets = trial.output(rows + 1, DType::i32);
  const TensorId targets = trial.output(2 * rows);
  std::vector<op::LoadTokens> loads = {
      {.part = TokenPart::id, .targets = targets},
      {.part = TokenPart::mark},
      {.part = TokenPart::position},
      {.part = TokenPart::position, .padding_id = TextStore::kPaddingId}};
  std::vector<Operation> operations = {
      op::Offsets{rows, 0, TextStore::kOffset, TextStore::kRecordBytes, offsets}};
  for (op::LoadTokens& o : loads) {
    o = {o.part,
         o.padding_id,
         TextStore::kText,
         rows,
         tokens,
         TextStore::kOffset,
         TextStore::kRecordBytes,
         offsets,
         trial.output(tokens, DType::i32),
         o.targets};
    operations.emplace_back(o);
  }
  const std::vector<std::uint32_t> without_padding(rows, 0);
  trial.run(operations, {.records = &stores[0].records, .rows = without_padding});
  EXPECT_EQ(trial[offsets].back(), tokens);

  for (const TextStore& store : stores) {
    const Values picked = draw.integers(rows, 0, TextStore::kRows - 1);
    const std::vector<std::uint32_t> chosen(picked.begin(), picked.end());
    trial.run_again({.records = &store.records, .rows = chosen});
    for (const op::LoadTokens& o : loads) {
      Values expected;
      Values starts = {0};
      for (const Count row : chosen) {
        expected = joined(std::move(expected), store.part_of(row, o.part, o.padding_id));
        starts.push_back(static_cast<double>(expected.size()));
      }
      expected.resize(tokens);
      EXPECT_TRUE(same(trial[offsets], starts));
      EXPECT_TRUE(same(trial[o.y], expected)) << static_cast<int>(o.part) << " " << o.padding_id;
    }
    Values expected;
    for (const double row : picked) expected.insert(expected.end(), {row, -row});
    EXPECT_TRUE(same(trial[targets], expected));
  }
}

TEST_P(Conformance, LoadTokens) {
  for (const Count rows : {1, 7, 259}) check_token_loads(GetParam(), draw, rows);
}

TEST_P(Conformance, OffsetsOfEqualRowsNeedNoRecords) {
  for (const Count rows : {1, 5, 515}) {
    Trial trial(GetParam());
    const TensorId y = trial.output(rows + 1, DType::i32);
    trial.run({op::Offsets{.rows = rows, .length = 197, .y = y}});
    Values expected;
    for (Count row = 0; row <= rows; ++row) expected.push_back(static_cast<double>(197 * row));
    EXPECT_TRUE(same(trial[y], expected));
  }
}

TEST_P(Conformance, AWorkerWithoutRowsGetsOneOffsetAndZeroGradients) {
  Trial trial(GetParam());
  const TensorId offsets = trial.output(1, DType::i32);
  const TensorId ids = trial.output(0, DType::i32);
  const TensorId x = trial.output(0);
  const TensorId gradient = trial.output(3);
  Program program{.tensors = {{.count = 1}, {}, {}, {.count = 3}}};
  program.operations = {op::Offsets{.record_bytes = TextStore::kRecordBytes, .y = offsets},
                        op::LoadTokens{.format = TextStore::kText, .offsets = offsets, .y = ids},
                        op::Dropout{.width = 3, .rate = 0.5F, .x = x, .y = x, .offsets = offsets},
                        op::CopyRows{.width = 3, .from = {x, 0, 3, offsets}, .to = {gradient}}};
  drop_empty_work(program);
  trial.run(program.operations);
  EXPECT_TRUE(same(trial[offsets], {0}));
  EXPECT_TRUE(same(trial[gradient], {0, 0, 0}));
}

TEST_P(Conformance, CopyRows) {
  const Values starts = {0, 3, 4, 9, 11};
  const struct {
    Count rows, width;
    op::Rows from, to;
    bool gathers = false, scatters = false;
  } cases[] = {{5, 7, {{}, 3, 9}, {{}, 1, 7}},
               {5, 8, {{}, 4, 12}, {{}, 0, 8}, true},
               {5, 8, {{}, 0, 8}, {{}, 2, 8}, false, true},
               {5, 1, {{}, 0, 3}, {{}, 1, 2}, true, true},
               {5, 12, {{}, 8, 0}, {{}, 4, 36}},
               {67, 131, {{}, 0, 131}, {{}, 131, 133}},
               {0, 4, {{}, 0, 4}, {{}, 0, 4}}};
  for (auto c : cases) {
    SCOPED_TRACE(fmt::format("{} rows of {}, from {}", c.rows, c.width, c.from.first));
    const Count size = (c.rows + 13) * 3 * c.width;
    const Values from = draw.values(size);
    Values expected = draw.values(size);
    Trial trial(GetParam());
    c.from.tensor = trial.input(from);
    c.to.tensor = trial.state(expected);
    if (c.gathers) c.from.offsets = trial.input(starts, DType::i32);
    if (c.scatters) c.to.offsets = trial.input(starts, DType::i32);
    trial.run({op::CopyRows{c.rows, c.width, c.from, c.to}});
    for (Count row = 0; row < c.rows; ++row) {
      const auto start = [&](const op::Rows& rows) {
        return rows.first + rows.stride * (rows.offsets ? static_cast<Count>(starts[row]) : row);
      };
      std::copy_n(from.begin() + start(c.from), c.width, expected.begin() + start(c.to));
    }
    EXPECT_TRUE(same(trial[c.to.tensor], expected));
  }
}

TEST_P(Conformance, ZeroAndCopyRowsTakeAPartThatStartsOnAnyFloat) {
  Trial trial(GetParam());
  const TensorId whole = trial.state({1, 2, 3, 4, 5, 6, 7, 8, 9});
  trial.run({op::Zero{trial.part_of(whole, 1, 2)},
             op::CopyRows{1, 4, {trial.input({-1, -2, -3, -4})}, {trial.part_of(whole, 3, 4)}}});
  EXPECT_TRUE(same(trial[whole], {1, 0, 0, -1, -2, -3, -4, 8, 9}));
}

TEST_P(Conformance, DropoutTakesEachPackedSequenceAsOneRow) {
  const Values starts = {0, 5, 5, 6, 23};
  constexpr Count kSequences = 4;
  constexpr Count kTokens = 26;
  constexpr Count kLongest = 17;
  const StepParams params{.seed = 1ULL << 40U, .step = 7, .first_position = 41};
  for (const Count width : {1, 7, 68}) {
    SCOPED_TRACE(width);
    // The dense rows, which the other cases hold against the reference, give each token whole
    // draws.
    const Count spaced = round_up(width, 4);
    const Values x = draw.values(kTokens * width);
    Trial trial(GetParam());
    const TensorId y = trial.state(x);
    const TensorId gains = trial.state(Values(kSequences * kLongest * spaced, 1));
    trial.run(
        {op::Dropout{kTokens, width, 0.5F, 9, y, y, kSequences, trial.input(starts, DType::i32)},
         op::Dropout{kSequences, kLongest * spaced, 0.5F, 9, gains, gains}},
        {.params = params});
    const Values dense = trial[gains];
    Values expected;
    for (Count row = 0; row < kSequences; ++row) {
      for (Count i = 0; i < static_cast<Count>(starts[row + 1] - starts[row]) * width; ++i)
        expected.push_back(x[expected.size()] *
                           dense[(row * kLongest + i / width) * spaced + i % width]);
    }
    EXPECT_TRUE(same(slice(trial[y], 0, count_of(expected)), expected));
  }
}

}  // namespace
}  // namespace gpurun::conformance
