// The operations other than products, on bfloat16 activations. Each must give what it gives for the
// same values in float32, which the other cases hold against the reference, and round it once.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "tests/conformance/cuda/gpu_under_test.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cuda/cuda_backend.h"

namespace gpurun::conformance {
namespace {

constexpr Count kRows = 21;

BackendFactory backend() {
  return {"cuda", [](Communicator& group) {
            CudaOptions options = gpu_under_test().options;
            options.cublas = options.cudnn = "";
            return make_cuda_backend(group, options);
          }};
}

/// The tensors of a program whose activations have one type. All sheets draw the same values.
struct Sheet {
  Sheet(DType activations, Count columns)
      : type(activations), width(columns), count(kRows * columns) {}

  TensorId activation(Count size) { return trial.input(rounded_to_bf16(draw.values(size)), type); }
  TensorId activation() { return activation(count); }
  TensorId floats(Count size) { return trial.input(draw.positive(size)); }
  TensorId result(Count size, DType dtype) {
    results.emplace_back(trial.output(size, dtype), dtype);
    return results.back().first;
  }
  TensorId new_activation(Count size) { return result(size, type); }
  TensorId new_activation() { return new_activation(count); }

  DType type;
  Count width, count;
  Draw draw;
  Trial trial{backend()};
  std::vector<std::pair<TensorId, DType>> results;
};

class Bf16 : public testing::Test {
 protected:
  void SetUp() override {
    if (!gpu_under_test().obstacle.empty()) GTEST_SKIP() << gpu_under_test().obstacle;
  }

  static void check(const std::function<std::vector<Operation>(Sheet&)>& write,
                    const Batch& batch = {}) {
    // With 13, rows begin and end within a word. 12 takes the vector kernels.
    for (const Count width : {13, 12}) {
      SCOPED_TRACE(width);
      Sheet full(DType::f32, width);
      Sheet half(DType::bf16, width);
      full.trial.run(write(full), batch);
      half.trial.run(write(half), batch);
      for (const auto& [id, dtype] : half.results) {
        SCOPED_TRACE(id.index);
        const Values expected = full.trial[id];
        EXPECT_TRUE(std::ranges::none_of(expected, [](double value) { return std::isnan(value); }));
        EXPECT_TRUE(
            same(half.trial[id], dtype == DType::bf16 ? rounded_to_bf16(expected) : expected));
      }
    }
  }
};

TEST_F(Bf16, RoundsToTheNearestAndTiesToEven) {
  constexpr double kUnit = 1.0 / 128;
  const double largest = std::ldexp(2 - kUnit, 127);
  Trial trial(backend());
  const Values x = {1 + kUnit / 2,
                    1 + 3 * kUnit / 2,
                    -1 - kUnit * 0.51,
                    1 + kUnit * 0.49,
                    2 - kUnit / 4,
                    kNaN,
                    largest,
                    0,
                    std::ldexp(1, -120)};
  const TensorId y = trial.output(count_of(x), DType::bf16);
  const TensorId back = trial.output(count_of(x));
  trial.run({op::Activate{.x = trial.input(x), .y = y}, op::Activate{.x = y, .y = back}});
  const Values expected = {1, 1 + 2 * kUnit,      -1 - kUnit, 1, 2, kNaN, largest,
                           0, std::ldexp(1, -120)};
  EXPECT_TRUE(same(trial[y], expected));
  EXPECT_TRUE(same(trial[back], expected));
}

TEST_F(Bf16, LoadBatch) {
  alignas(64) const std::array<std::uint8_t, 6> pixels = {0, 1, 77, 128, 254, 255};
  // Two values and the slot of a category.
  alignas(64) const std::array<std::uint32_t, 6> table = {0x3F812345, 0xC0FFF000, 4,
                                                          0x3A800001, 0x477FFF00, 2};
  const std::array<std::uint32_t, 3> rows = {1, 0, 1};
  for (const Records& records :
       {Records{{Encoding::pixels, 3, 0, 3, 0}, 2, std::as_bytes(std::span(pixels))},
        Records{{Encoding::floats, 2, 1, 5, 0}, 2, std::as_bytes(std::span(table))}}) {
    check(
        [&](Sheet& s) -> std::vector<Operation> {
          return {op::LoadBatch{records.format, 3, s.new_activation(3 * records.format.width)}};
        },
        {.records = &records, .rows = rows});
  }
}

TEST_F(Bf16, LoadBatchCropsAndScales) {
  alignas(64) const std::array<std::uint8_t, 9> pixels = {0, 1, 77, 128, 254, 255, 9, 31, 200};
  const Records records{{Encoding::pixels, 9, 0, 9, 0}, 1, std::as_bytes(std::span(pixels))};
  const std::array<std::uint32_t, 3> rows = {};
  check(
      [&](Sheet& s) -> std::vector<Operation> {
        return {op::LoadBatch{.format = records.format,
                              .rows = 3,
                              .x = s.new_activation(27),
                              .augmentation = {3, 3, 1, true, 1, 0.3F},
                              .scaling = {1, {3}, {-1}}}};
      },
      {.records = &records, .rows = rows});
}

TEST_F(Bf16, CopyRowsBetweenTypes) {
  check([](Sheet& s) -> std::vector<Operation> {
    const op::Rows x{s.activation(2 * s.count), s.width, 2 * s.width};
    return {op::CopyRows{kRows, s.width, x, {s.new_activation(), 0, s.width}},
            op::CopyRows{kRows, s.width, x, {s.result(s.count, DType::f32), 0, s.width}},
            op::CopyRows{kRows, s.width, {s.floats(s.width)}, {s.new_activation(), 0, s.width}}};
  });
}

TEST_F(Bf16, Elements) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId x = s.activation();
    const TensorId other = s.activation();
    return {op::Activate{Activation::gelu, x, other, s.new_activation()},
            op::ActivateBackward{Activation::silu, other, x, s.new_activation()},
            op::Dropout{kRows, s.width, 0.3F, 0, x, s.new_activation()},
            op::Transpose{3, kRows / 3, s.width, x, s.new_activation()},
            op::ColumnSum{kRows, s.width, false, x, s.result(s.width, DType::f32)}};
  });
}

TEST_F(Bf16, InPlace) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId y = s.new_activation();
    return {op::Activate{.x = s.activation(), .y = y},
            op::Activate{Activation::tanh, y, s.activation(), y}};
  });
}

TEST_F(Bf16, Pool) {
  check([](Sheet& s) -> std::vector<Operation> {
    const Window window{3, s.width, {}, {.input = 7, .output = 3, .size = 3, .stride = 2}};
    const Count pooled = 9 * s.width;
    const TensorId x = s.activation();
    const TensorId dy = s.activation(pooled);
    const TensorId choice = s.result(pooled, DType::i32);
    return {op::Pool{op::PoolKind::max, window, x, s.new_activation(pooled), choice},
            op::PoolBackward{op::PoolKind::max, window, dy, choice, s.new_activation()},
            op::Pool{op::PoolKind::average, window, x, s.new_activation(pooled), {}},
            op::PoolBackward{op::PoolKind::average, window, dy, {}, s.new_activation()}};
  });
}

TEST_F(Bf16, Embed) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId ids = s.trial.input(s.draw.integers(kRows, 0, 4), DType::i32);
    return {op::Embed{kRows, 5, s.width, ids, s.floats(5 * s.width), s.new_activation()},
            op::EmbedBackward{kRows, 5, s.width, false, ids, s.activation(),
                              s.result(5 * s.width, DType::f32)}};
  });
}

TEST_F(Bf16, BatchNorm) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId x = s.activation();
    const TensorId dy = s.activation();
    const TensorId scale = s.floats(s.width);
    const TensorId statistics = s.floats(2 * s.width);
    const TensorId sums = s.result(2 * s.width + 1, DType::f64);
    return {
        op::Moments{kRows, s.width, x, s.result(2 * s.width + 1, DType::f64)},
        op::Normalize{kRows, s.width, true, x, statistics, scale, s.floats(s.width), dy,
                      s.new_activation()},
        op::GradientMoments{kRows, s.width, false, x, dy, statistics, sums,
                            s.result(s.width, DType::f32), s.result(s.width, DType::f32)},
        op::NormalizeBackward{kRows, s.width, x, dy, statistics, scale, sums, s.new_activation()}};
  });
}

TEST_F(Bf16, LayerNorm) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId x = s.activation();
    const TensorId scale = s.floats(s.width);
    const TensorId statistics = s.result(2 * kRows, DType::f32);
    return {
        op::LayerNorm{kRows, s.width, x, scale, s.floats(s.width), s.new_activation(), statistics},
        op::LayerNormBackward{kRows, s.width, false, x, s.activation(), statistics, scale,
                              s.new_activation(), s.result(s.width, DType::f32),
                              s.result(s.width, DType::f32)}};
  });
}

TEST_F(Bf16, Loss) {
  check([](Sheet& s) -> std::vector<Operation> {
    const TensorId x = s.floats(s.count);
    const TensorId classes = s.trial.input(s.draw.integers(kRows, 0, s.width - 1), DType::i32);
    return {op::Loss{LossKind::cross_entropy,
                     kRows,
                     s.width,
                     0.1F,
                     false,
                     x,
                     classes,
                     {},
                     s.new_activation(),
                     s.result(kStepTotalsFloats, DType::f32)},
            op::Loss{LossKind::mse,
                     kRows,
                     s.width,
                     0,
                     false,
                     x,
                     s.floats(s.count),
                     {},
                     s.new_activation(),
                     s.result(kStepTotalsFloats, DType::f32)}};
  });
}

}  // namespace
}  // namespace gpurun::conformance
