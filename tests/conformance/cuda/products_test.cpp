// Matmuls and convolutions in each way that a GPU has: with each tile of the fallback kernel
// kernels, in float32 and bfloat16, and by the libraries in bfloat16. No size is a multiple of a
// tile.
#include <fmt/core.h>

#include <optional>

#include "tests/conformance/cuda/gpu_under_test.h"
#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/program/workspace.h"

namespace gpurun::conformance {
namespace {

struct Way {
  const char* name;
  DType factors;
  std::optional<cuda::Tile> tile;  ///< None for the libraries.
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

class Products : public testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    const GpuUnderTest& gpu = gpu_under_test();
    const std::string obstacle = GetParam().tile ? gpu.obstacle : gpu.library_obstacle();
    if (!obstacle.empty()) GTEST_SKIP() << obstacle;
    if (type() == DType::bf16 && gpu.capability < 80) GTEST_SKIP() << "this GPU has no bf16";
  }

  static DType type() { return GetParam().factors; }

  static BackendFactory backend() {
    return {"cuda", [](Communicator& group) {
              CudaOptions options = gpu_under_test().options;
              options.tile = GetParam().tile;
              if (options.tile) {
                options.cublas = options.cudnn = "";
                options.workspace_bytes = kLeastGpuWorkspace;
              }
              return make_cuda_backend(group, options);
            }};
  }

  /// Exact in the factors' type. Tensor cores cut their sums off where others round them, so they
  /// get values whose sums are exact.
  Values values(Count count) {
    if (!GetParam().tile) return times(draw.integers(count, -31, 31), 1.0 / 32);
    return type() == DType::bf16 ? rounded_to_bf16(draw.values(count)) : draw.values(count);
  }

  /// cuDNN rounds a product before its bias, or what it accumulates onto, is added.
  static testing::AssertionResult is_right(const Values& actual, DType rounded_to,
                                           const Values& expected, Count terms,
                                           const Values& product = {}) {
    if (rounded_to == DType::f32) return close(actual, expected, sum_scale(terms));
    return close_in_bf16(actual, expected, sum_scale(terms), GetParam().tile ? Values{} : product);
  }

  void check_matmul(op::Matmul o, DType result, bool biased) {
    SCOPED_TRACE(fmt::format("m {} n {} k {}, transposed {} {}, bias {}, relu {}, accumulate {}",
                             o.m, o.n, o.k, o.transpose_a, o.transpose_b, biased, o.relu,
                             o.accumulate));
    const Values a = values(o.m * o.k);
    const Values b = values(o.k * o.n);
    const Values bias = values(biased ? o.n : 0);
    const Values held = draw.values_if(o.accumulate, o.m * o.n);
    Trial trial(backend());
    o.a = trial.input(o.transpose_a ? reference::transpose(a, o.m, o.k) : a, type());
    o.b = trial.input(o.transpose_b ? reference::transpose(b, o.k, o.n) : b, type());
    o.bias = trial.input(bias, result);
    o.c = o.accumulate ? trial.state(held) : trial.output(o.m * o.n, result);
    trial.run({o});
    const Values product = reference::matmul(a, b, o.k);
    const Values expected = reference::activate(o.relu ? Activation::relu : Activation::none,
                                                plus(reference::add_bias(product, bias), held));
    EXPECT_TRUE(is_right(trial[o.c], result, expected, o.k, product));
  }

  void check_convolution(const Window& window, Count filters) {
    SCOPED_TRACE(fmt::format("{} x {} x {} to {} filters, stride {}", window.height.input,
                             window.width.input, window.channels, filters, window.width.stride));
    const Count cells = window.rows * window.output_cells();
    const Values x = values(window.rows * window.input_cells() * window.channels);
    const Values w = values(filters * window.taps() * window.channels);
    const Values bias = values(filters);
    const Values dy = values(cells * filters);
    const Values held = draw.values_if(draw.coin(), count_of(w));
    Trial trial(backend());
    const TensorId given_x = trial.input(x, type());
    const TensorId given_w = trial.input(w, type());
    const TensorId given_dy = trial.input(dy, type());
    const TensorId y = trial.output(count_of(dy), type());
    const TensorId dx = trial.output(count_of(x), type());
    const TensorId dw = trial.output_onto(held, count_of(w));
    trial.run({op::Convolve{window, filters, true, given_x, given_w, trial.input(bias, type()), y},
               op::ConvolveBackward{window, filters, given_dy, given_w, dx},
               op::ConvolveWeightGradient{window, filters, !held.empty(), given_x, given_dy, dw}});

    const Values product = reference::convolve(window, filters, x, w);
    const auto gradients = reference::convolve_backward(window, filters, x, w, dy);
    EXPECT_TRUE(is_right(trial[y], type(),
                         reference::activate(Activation::relu, reference::add_bias(product, bias)),
                         window.taps() * window.channels, product));
    EXPECT_TRUE(is_right(trial[dx], type(), gradients.dx, window.taps() * filters));
    EXPECT_TRUE(is_right(minus(trial[dw], held), GetParam().tile ? DType::f32 : type(),
                         gradients.dweights, cells));
  }

  Draw draw;
};

WindowAxis slide(Count input, Count size, Count stride = 1, Count pad = 0) {
  return {input, (input + 2 * pad - size) / stride + 1, size, stride, pad};
}

TEST_P(Products, MatmulInTheThreeFormsOfADenseLayer) {
  // Around the edges of one and of two tiles, and with a k that is worth slicing.
  for (op::Matmul o : std::vector<op::Matmul>{{.m = 1, .n = 1, .k = 1},
                                              {.m = 127, .n = 65, .k = 7},
                                              {.m = 129, .n = 131, .k = 17},
                                              {.m = 63, .n = 259, .k = 41},
                                              {.m = 9, .n = 5, .k = 1031}}) {
    check_matmul(o, type(), false);
    o.transpose_b = o.relu = true;
    check_matmul(o, type(), true);
    o.relu = false;
    if (type() == DType::bf16) check_matmul(o, DType::f32, true);  // An output layer.
    o.transpose_b = false;
    o.transpose_a = o.accumulate = true;
    check_matmul(o, DType::f32, false);
  }
}

TEST_P(Products, MatmulInMoreSlicesThanOneThreadAddsUp) {
  check_matmul({.m = 3, .n = 2, .k = 20011, .transpose_a = true, .accumulate = true}, DType::f32,
               false);
}

TEST_P(Products, Convolve) {
  check_convolution({3, 15, slide(7, 3, 1, 1), slide(7, 3, 1, 1)}, 33);
  check_convolution({1, 3, slide(5, 2), slide(4, 3)}, 131);
  check_convolution({1, 131, {}, slide(9, 2)}, 5);
  check_convolution({1, 1, {}, slide(1031, 9, 1, 4)}, 3);
}

TEST_P(Products, ConvolveWithStrides) {
  check_convolution({2, 3, slide(19, 3, 2, 1), slide(18, 5, 2, 2)}, 7);
  check_convolution({2, 5, slide(11, 4, 3), slide(12, 3, 3, 2)}, 9);
  // Some cells lie under no window.
  check_convolution({3, 2, slide(9, 2, 3), slide(11, 2, 4, 1)}, 3);
}

TEST_P(Products, MatmulKeepsNaNToItsRowAndColumn) {
  constexpr Count kM = 5;
  constexpr Count kN = 3;
  constexpr Count kK = 19;
  Values a = values(kM * kK);
  Values b = values(kK * kN);
  // In the last line and column, which the threads beyond the edge load too.
  a.back() = b[kN - 1] = kNaN;
  Trial trial(backend());
  const TensorId c = trial.output(kM * kN, type());
  trial.run({op::Matmul{.m = kM,
                        .n = kN,
                        .k = kK,
                        .a = trial.input(a, type()),
                        .b = trial.input(b, type()),
                        .c = c}});
  EXPECT_TRUE(is_right(trial[c], type(), reference::matmul(a, b, kK), kK));
}

INSTANTIATE_TEST_SUITE_P(, Products,
                         testing::Values(Way{"large_tile", DType::f32, cuda::Tile::large},
                                         Way{"small_tile", DType::f32, cuda::Tile::small},
                                         Way{"thin_tile", DType::f32, cuda::Tile::thin},
                                         Way{"bf16_large_tile", DType::bf16, cuda::Tile::large},
                                         Way{"bf16_small_tile", DType::bf16, cuda::Tile::small},
                                         Way{"bf16_thin_tile", DType::bf16, cuda::Tile::thin},
                                         Way{"bf16_libraries", DType::bf16, std::nullopt}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpurun::conformance
