#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "tests/conformance/aligned_bytes.h"
#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/augment_offset.h"

namespace gpurun::conformance {
namespace {

/// Random records, and what each row becomes in a batch.
class Store {
 public:
  static constexpr Count kRows = 23;

  Store(Draw& draw, const RecordFormat& format) {
    for (Count row = 0; row < kRows; ++row) {
      Values x(format.width);
      for (Count i = 0; i < format.values; ++i) x[i] = add_value(draw, format.encoding);
      for (Count slot = 0; slot < format.slots; ++slot) {
        const Count index =
            draw.between(0, 3) == 0 ? -1 : draw.between(format.values, format.width - 1);
        inputs_.append(static_cast<std::int32_t>(index));
        if (index >= 0) x[index] = 1;
      }
      expanded_ = joined(expanded_, x);
    }
    // Several targets are float32; a single one is taken as a class, whose bits are no normal
    // float.
    target_type = format.targets == 1 ? DType::i32 : DType::f32;
    target_values_ = draw.integers(kRows * format.targets, 0, 99);
    for (const double target : target_values_) {
      if (target_type == DType::i32) targets_.append(static_cast<std::int32_t>(target));
      if (target_type == DType::f32) targets_.append(static_cast<float>(target));
    }
    records = {format, kRows, inputs_.view(), targets_.view()};
  }

  [[nodiscard]] Values inputs_of(std::span<const std::uint32_t> rows) const {
    return gather(expanded_, rows);
  }
  [[nodiscard]] Values targets_of(std::span<const std::uint32_t> rows) const {
    return gather(target_values_, rows);
  }

  Records records;
  DType target_type = DType::f32;

 private:
  template <typename T>
  double add(double value) {
    inputs_.append(static_cast<T>(value));
    return value;
  }
  double add_value(Draw& draw, Encoding encoding) {
    if (encoding == Encoding::pixels) return add<std::uint8_t>(draw.integers(1, 0, 255)[0]) / 255;
    if (encoding == Encoding::tokens16) return add<std::uint16_t>(draw.integers(1, 0, 65535)[0]);
    if (encoding == Encoding::tokens32) return add<std::int32_t>(draw.integers(1, 0, 1 << 30)[0]);
    return add<float>(draw.values(1)[0]);
  }
  static Values gather(const Values& all, std::span<const std::uint32_t> rows) {
    const Count width = count_of(all) / kRows;
    Values picked;
    for (const Count row : rows) {
      picked.insert(picked.end(), all.begin() + row * width, all.begin() + (row + 1) * width);
    }
    return picked;
  }

  AlignedBytes inputs_;
  AlignedBytes targets_;
  Values expanded_;
  Values target_values_;
};

std::vector<std::uint32_t> random_rows(Draw& draw, Count count) {
  const Values rows = draw.integers(count, 0, Store::kRows - 1);
  return {rows.begin(), rows.end()};
}

void check_load(const BackendFactory& backend, Draw& draw, const RecordFormat& format, Count rows) {
  SCOPED_TRACE(fmt::format("encoding {}, {} values, {} slots, width {}, {} targets, {} rows",
                           static_cast<int>(format.encoding), format.values, format.slots,
                           format.width, format.targets, rows));
  const bool tokens =
      format.encoding == Encoding::tokens16 || format.encoding == Encoding::tokens32;
  // One program serves the training, validation and test splits.
  const Store stores[] = {{draw, format}, {draw, format}};
  Trial trial(backend);
  const TensorId x = trial.output(rows * format.width, tokens ? DType::i32 : DType::f32);
  const TensorId x_alone = trial.output(rows * format.width, tokens ? DType::i32 : DType::f32);
  const TensorId targets = trial.output(rows * format.targets, stores[0].target_type);
  const std::vector<std::uint32_t> last(rows, Store::kRows - 1);
  trial.run({op::LoadBatch{format, rows, x, targets}, op::LoadBatch{format, rows, x_alone, {}}},
            {.records = &stores[0].records, .rows = last});
  EXPECT_TRUE(same(trial[targets], stores[0].targets_of(last)));

  for (const Store& store : stores) {
    const std::vector<std::uint32_t> chosen = random_rows(draw, rows);
    trial.run_again({.records = &store.records, .rows = chosen});
    const Values expected = store.inputs_of(chosen);
    EXPECT_TRUE(format.encoding == Encoding::pixels ? close(trial[x], expected, 0)
                                                    : same(trial[x], expected));
    EXPECT_TRUE(same(trial[x_alone], trial[x]));
    EXPECT_TRUE(same(trial[targets], store.targets_of(chosen)));
  }
}

TEST_P(Conformance, LoadBatchTakesOneFieldOfARecord) {
  const Store store(draw, {.values = 7, .width = 7});
  const std::vector<std::uint32_t> rows = random_rows(draw, 5);
  Trial trial(GetParam());
  const TensorId first = trial.output(5 * 3);
  const TensorId second = trial.output(5 * 4);
  trial.run({op::LoadBatch{
                 .format = {.values = 3, .width = 3}, .rows = 5, .x = first, .record_bytes = 28},
             op::LoadBatch{.format = {.values = 4, .width = 4},
                           .rows = 5,
                           .x = second,
                           .offset = 12,
                           .record_bytes = 28}},
            {.records = &store.records, .rows = rows});
  const Values whole = store.inputs_of(rows);
  for (Count row = 0; row < 5; ++row) {
    EXPECT_TRUE(same(joined(slice(trial[first], 3 * row, 3), slice(trial[second], 4 * row, 4)),
                     slice(whole, 7 * row, 7)));
  }
}

TEST_P(Conformance, LoadBatch) {
  for (const Encoding encoding :
       {Encoding::floats, Encoding::pixels, Encoding::tokens16, Encoding::tokens32}) {
    for (const Count values : {1, 7, 16, 33, 785}) {
      check_load(GetParam(), draw, {encoding, values, 0, values, draw.one_of({1, 1, 3})},
                 values > 100 ? 131 : draw.one_of({1, 2, 17}));
    }
  }
}

TEST_P(Conformance, LoadBatchExpandsCategories) {
  check_load(GetParam(), draw, {Encoding::floats, 0, 1, 2, 1}, 5);
  check_load(GetParam(), draw, {Encoding::floats, 1, 3, 17, 2}, 1);
  check_load(GetParam(), draw, {Encoding::floats, 6, 8, 109, 1}, 1031);
}

/// One image, mirrored and then moved, by putting each of its pixels where it goes.
Values displaced(const Values& image, const Augmentation& shape, const AugmentOffset& by) {
  Values moved(image.size());
  for (int y = 0; y < shape.height; ++y) {
    for (int x = 0; x < shape.width; ++x) {
      const int line = y + by.down;
      const int column = (by.mirrored ? shape.width - 1 - x : x) + by.right;
      if (line < 0 || line >= shape.height || column < 0 || column >= shape.width) continue;
      std::copy_n(image.begin() + (y * shape.width + x) * shape.channels, shape.channels,
                  moved.begin() + (line * shape.width + column) * shape.channels);
    }
  }
  return moved;
}

/// The crop of one image at its full size, with each pixel weighted by a tent around it.
Values resized(const Values& image, const Augmentation& shape, const Crop& crop) {
  const auto weight = [](const CropSpan& span, int count, int to, int from) {
    const double middle = (span.start + span.size * (to + 0.5) / count) * count;
    return std::max(0.0, 1 - std::abs(std::clamp(middle, 0.5, count - 0.5) - (from + 0.5)));
  };
  Values result(image.size());
  for (int to = 0; to < shape.height * shape.width; ++to) {
    for (int from = 0; from < shape.height * shape.width; ++from) {
      const double share = weight(crop.down, shape.height, to / shape.width, from / shape.width) *
                           weight(crop.across, shape.width, to % shape.width, from % shape.width);
      for (int c = 0; c < shape.channels; ++c)
        result[to * shape.channels + c] += share * image[from * shape.channels + c];
    }
  }
  return result;
}

void check_augmented(const BackendFactory& backend, Draw& draw, Encoding encoding,
                     const Augmentation& shape, Count rows, const ChannelScaling& scaling = {}) {
  SCOPED_TRACE(fmt::format("encoding {}, {}x{}x{}, flip {}, shift {}, crop {}",
                           static_cast<int>(encoding), shape.height, shape.width, shape.channels,
                           shape.flip, shape.shift, shape.crop));
  const Count width = shape.height * shape.width * shape.channels;
  const RecordFormat format{encoding, width, 0, width, 1};
  const Store store(draw, format);
  Trial trial(backend);
  const TensorId x = trial.output(rows * width);
  const TensorId targets = trial.output(rows, store.target_type);
  const std::vector<std::uint32_t> chosen = random_rows(draw, rows);
  trial.run({op::LoadBatch{format, rows, x, targets, shape.any() ? shape : Augmentation{}, 0,
                           format.input_bytes(), scaling}},
            {.records = &store.records, .rows = chosen});
  for (const unsigned first_position : {0U, 1000U}) {
    const StepParams params{.seed = 1ULL << 40U, .step = 7, .first_position = first_position};
    trial.run_again({.records = &store.records, .rows = chosen, .params = params});
    Values expected;
    for (unsigned row = 0; row < rows; ++row) {
      const StepParams whole_batch{.seed = params.seed, .step = 7};
      Values image = store.inputs_of({&chosen[row], 1});
      if (shape.crop < 1)
        image = resized(image, shape, crop_of(shape, whole_batch, first_position + row));
      expected = joined(
          expected,
          displaced(image, shape, augment_offset_of(shape, whole_batch, first_position + row)));
    }
    for (Count i = 0; scaling.channels > 0 && i < count_of(expected); ++i)
      expected[i] =
          expected[i] * scaling.gain[i % scaling.channels] + scaling.shift[i % scaling.channels];
    // A blend and a shift are sums, and the rest only moves values.
    EXPECT_TRUE(close(trial[x], expected, shape.crop < 1 || scaling.channels > 0 ? 1 : 0));
    EXPECT_TRUE(same(trial[targets], store.targets_of(chosen)));
  }
}

TEST_P(Conformance, LoadBatchAugmentsImages) {
  for (const Encoding encoding : {Encoding::pixels, Encoding::floats}) {
    check_augmented(GetParam(), draw, encoding, {1, 1, 1, true, 0}, 3);
    check_augmented(GetParam(), draw, encoding, {4, 7, 3, true, 0}, 9);
    check_augmented(GetParam(), draw, encoding, {7, 4, 2, false, 3}, 40);
    check_augmented(GetParam(), draw, encoding, {5, 6, 3, true, 4}, 40);
    check_augmented(GetParam(), draw, encoding, {28, 35, 1, true, 2}, 67);
  }
}

TEST_P(Conformance, LoadBatchCropsImages) {
  for (const Encoding encoding : {Encoding::pixels, Encoding::floats}) {
    check_augmented(GetParam(), draw, encoding, {1, 1, 1, false, 0, 0.5F}, 3);
    check_augmented(GetParam(), draw, encoding, {4, 7, 3, false, 0, 0.08F}, 9);
    check_augmented(GetParam(), draw, encoding, {7, 5, 2, true, 3, 0.9F}, 21);
  }
}

TEST_P(Conformance, LoadBatchScalesChannelsLast) {
  const ChannelScaling colour{3, {1.5F, -0.25F, 2}, {-1, 0.5F, 0.125F}};
  for (const Encoding encoding : {Encoding::pixels, Encoding::floats}) {
    check_augmented(GetParam(), draw, encoding, {13, 7, 3}, 37, colour);
    check_augmented(GetParam(), draw, encoding, {3, 5, 1}, 1, {1, {2}, {-1}});
    check_augmented(GetParam(), draw, encoding, {4, 5, 3, true, 2}, 9, colour);
    check_augmented(GetParam(), draw, encoding, {5, 3, 3, true, 1, 0.3F}, 9, colour);
  }
}

TEST(Crop, LiesInTheImageAndIsUniformInAreaProportionsAndPlace) {
  constexpr int kDraws = 20000;
  const Augmentation shape{8, 8, 1, false, 0, 0.2F};
  std::array<int, 4> by_area{};
  std::array<int, 4> by_ratio{};
  std::array<int, 4> by_top{};
  std::array<int, 4> by_left{};
  int free_ratios = 0;
  for (unsigned i = 0; i < kDraws; ++i) {
    const auto [down, across] = crop_of(shape, {.step = i / 100}, i % 100);
    const double area = down.size * across.size;
    const double ratio = std::log(across.size / down.size) / std::log(4.0 / 3);
    ASSERT_NEAR(area, 0.6, 0.4 + 1e-6);
    ASSERT_NEAR(ratio, 0, 1 + 1e-5);
    for (const CropSpan& span : {down, across})
      ASSERT_TRUE(span.start >= 0 && span.start + span.size <= 1.000001F);
    const auto quarter = [](double share) { return std::clamp(static_cast<int>(4 * share), 0, 3); };
    ++by_area[quarter((area - 0.2) / 0.8)];
    if (area > 0.75) continue;  // Not every ratio fits.
    ++free_ratios;
    ++by_ratio[quarter((ratio + 1) / 2)];
    ++by_top[quarter(down.start / (1 - down.size))];
    ++by_left[quarter(across.start / (1 - across.size))];
  }
  // Five standard deviations.
  for (const int count : by_area) EXPECT_NEAR(count, kDraws / 4.0, 310);
  for (const auto& counts : {by_ratio, by_top, by_left}) {
    for (const int count : counts) EXPECT_NEAR(count, free_ratios / 4.0, 260);
  }
}

TEST(AugmentOffset, EveryOutcomeIsEquallyLikelyAlongRowsStepsAndSeeds) {
  constexpr int kOutcomes = 2 * 5 * 5;
  constexpr int kEach = 200;
  const Augmentation shape{8, 8, 1, true, 2};
  for (int axis = 0; axis < 3; ++axis) {
    std::map<std::tuple<bool, int, int>, int> counts;
    for (unsigned i = 0; i < kOutcomes * kEach; ++i) {
      const AugmentOffset by = augment_offset_of(
          shape, {.seed = axis == 0 ? i : 0, .step = axis == 1 ? i : 0}, axis == 2 ? i : 0);
      ASSERT_LE(std::max(std::abs(by.down), std::abs(by.right)), 2);
      ++counts[{by.mirrored, by.down, by.right}];
    }
    ASSERT_EQ(counts.size(), kOutcomes);
    for (const auto& [outcome, count] : counts) EXPECT_NEAR(count, kEach, 60);
  }
}

/// A back end may use what the format says about the inputs' zeros.
TEST_P(Conformance, ADenseLayerOnOneHotInputs) {
  for (const auto& [units, count] :
       {std::pair<Count, Count>{1, 7}, {17, 1}, {130, 101}, {263, 7}, {263, 300}, {50, 257}}) {
    const RecordFormat format{.values = draw.between(0, 3),
                              .slots = 5,
                              .width = draw.between(24, 99) + (count == 7 ? 256 : 0)};
    const Count inputs = format.width;
    const bool relu = draw.coin();
    const bool accumulate = units == 17 || units == 263;
    SCOPED_TRACE(fmt::format("{} rows, {} inputs, {} units", count, inputs, units));
    const Store store(draw, format);
    const Values picked = draw.integers(count, 0, Store::kRows - 1);
    const std::vector<std::uint32_t> rows(picked.begin(), picked.end());
    const Values w = draw.values(units * inputs);
    const Values bias = draw.values_if(units != 130, units);
    const Values dy = draw.values(count * units);
    const Values held = draw.values_if(accumulate, count_of(w));
    Trial trial(GetParam());
    const TensorId x = trial.output(count * inputs);
    const TensorId y = trial.output(count * units);
    const TensorId dw = trial.output_onto(held, count_of(w));
    const op::Matmul forward{.m = count,
                             .n = units,
                             .k = inputs,
                             .transpose_b = true,
                             .relu = relu,
                             .a = x,
                             .b = trial.input(w),
                             .bias = trial.input(bias),
                             .c = y};
    const op::Matmul gradient{.m = units,
                              .n = inputs,
                              .k = count,
                              .transpose_a = true,
                              .accumulate = accumulate,
                              .a = trial.input(dy),
                              .b = x,
                              .c = dw};
    trial.run({op::LoadBatch{.format = format, .rows = count, .x = x}, forward, gradient},
              {.records = &store.records, .rows = rows});

    const Values given = store.inputs_of(rows);
    const Values sums = reference::add_bias(
        reference::matmul(given, reference::transpose(w, units, inputs), inputs), bias);
    EXPECT_TRUE(close(trial[y],
                      reference::activate(relu ? Activation::relu : Activation::none, sums),
                      sum_scale(inputs)));
    const Values products = reference::matmul(reference::transpose(dy, count, units), given, count);
    EXPECT_TRUE(close(trial[dw], plus(products, held), sum_scale(count)));
  }
}

}  // namespace
}  // namespace gpurun::conformance
