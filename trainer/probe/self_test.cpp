#include "trainer/probe/tasks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "trainer/backend/arithmetic/bfloat16.h"

namespace gpurun::probe {
namespace {

using Values = std::vector<float>;

/// A program, with what its inputs hold and what its results must be.
struct TestProgram {
  struct Entry {
    TensorId tensor;
    Values values;
    const char* work = nullptr;  ///< Null for an input.
  };

  TensorId add(Values values, const char* work = nullptr) {
    return add_as(activations, std::move(values), work);
  }
  TensorId add_as(DType dtype, Values values, const char* work) {
    const TensorId id = program.add({.dtype = dtype, .count = std::ssize(values), .offset = bytes});
    bytes += round_up(program[id].bytes(), kAlignment);
    entries.push_back({id, std::move(values), work});
    return id;
  }

  DType activations;
  Program program;
  std::vector<Entry> entries;
  std::int64_t bytes = 0;
};

/// Small whole numbers, so that no order of summing and no precision changes a product.
Values pattern(int count, int period) {
  Values values(count);
  const int middle = period / 2;
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(i * 3 % period - middle);
  return values;
}

Values relu_with_bias(Values values, const Values& bias) {
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::max(values[i] + bias[i % bias.size()], 0.0F);
  return values;
}

void add_kernels(TestProgram& test) {
  constexpr int kRows = 125;
  constexpr int kColumns = 8;
  const Values x = pattern(kRows * kColumns, 7);
  const Values addend = pattern(kRows * kColumns, 5);
  const Values y = relu_with_bias(x, addend);
  Values sums(kColumns);
  for (std::size_t i = 0; i < y.size(); ++i) sums[i % kColumns] += y[i];
  const op::Activate activate{.activation = Activation::relu,
                              .x = test.add(x),
                              .addend = test.add(addend),
                              .y = test.add(y, "a kernel")};
  test.program.operations.emplace_back(activate);
  test.program.operations.emplace_back(
      op::ColumnSum{.rows = kRows,
                    .columns = kColumns,
                    .x = activate.y,
                    .y = test.add_as(DType::f32, sums, "a kernel's sum")});
}

/// The operands and results of a layer's three passes.
struct Passes {
  Passes(int inputs, int weight_count, int outputs, int units)
      : x(pattern(inputs, 7)),
        weights(pattern(weight_count, 11)),
        bias(pattern(units, 5)),
        dy(pattern(outputs, 13)),
        y(outputs),
        dx(inputs),
        dweights(weight_count) {}

  /// Counts one term of the forward pass, in all three.
  void connect(int input, int weight, int output) {
    y[output] += x[input] * weights[weight];
    dx[input] += dy[output] * weights[weight];
    dweights[weight] += dy[output] * x[input];
  }

  Values x, weights, bias, dy, y, dx, dweights;
};

void add_matmuls(TestProgram& test) {
  constexpr int kRows = 24;
  constexpr int kUnits = 16;
  constexpr int kFeatures = 32;
  Passes p(kRows * kFeatures, kUnits * kFeatures, kRows * kUnits, kUnits);
  for (int i = 0; i < kRows * kUnits; ++i) {
    for (int k = 0; k < kFeatures; ++k)
      p.connect(i / kUnits * kFeatures + k, i % kUnits * kFeatures + k, i);
  }
  const TensorId x = test.add(p.x);
  const TensorId weights = test.add(p.weights);
  const TensorId dy = test.add(p.dy);
  std::vector<Operation>& operations = test.program.operations;
  operations.emplace_back(op::Matmul{.m = kRows,
                                     .n = kUnits,
                                     .k = kFeatures,
                                     .transpose_b = true,
                                     .relu = true,
                                     .a = x,
                                     .b = weights,
                                     .bias = test.add(p.bias),
                                     .c = test.add(relu_with_bias(p.y, p.bias), "a matmul")});
  operations.emplace_back(op::Matmul{.m = kRows,
                                     .n = kFeatures,
                                     .k = kUnits,
                                     .a = dy,
                                     .b = weights,
                                     .c = test.add(p.dx, "a matmul's input gradient")});
  operations.emplace_back(
      op::Matmul{.m = kUnits,
                 .n = kFeatures,
                 .k = kRows,
                 .transpose_a = true,
                 .a = dy,
                 .b = x,
                 .c = test.add_as(DType::f32, p.dweights, "a matmul's weight gradient")});
}

void add_convolutions(TestProgram& test) {
  constexpr int kIn = 8;
  constexpr int kSize = 3;
  constexpr int kOut = kIn - kSize + 1;
  constexpr int kChannels = 8;  // Enough for tensor cores.
  constexpr int kFilters = 8;
  constexpr int kLine = kSize * kChannels;  // One line of a window is contiguous.
  Passes p(kIn * kIn * kChannels, kFilters * kSize * kLine, kOut * kOut * kFilters, kFilters);
  for (int i = 0; i < std::ssize(p.y); ++i) {
    const int cell = i / kFilters;
    const int corner = (cell / kOut * kIn + cell % kOut) * kChannels;
    for (int tap = 0; tap < kSize * kLine; ++tap) {
      p.connect(corner + tap / kLine * kIn * kChannels + tap % kLine,
                i % kFilters * kSize * kLine + tap, i);
    }
  }
  const WindowAxis slide{.input = kIn, .output = kOut, .size = kSize};
  const Window window{.rows = 1, .channels = kChannels, .height = slide, .width = slide};
  const TensorId x = test.add(p.x);
  const TensorId weights = test.add(p.weights);
  const TensorId dy = test.add(p.dy);
  std::vector<Operation>& operations = test.program.operations;
  operations.emplace_back(
      op::Convolve{.window = window,
                   .filters = kFilters,
                   .relu = true,
                   .x = x,
                   .weights = weights,
                   .bias = test.add(p.bias),
                   .y = test.add(relu_with_bias(p.y, p.bias), "a convolution")});
  operations.emplace_back(
      op::ConvolveBackward{.window = window,
                           .filters = kFilters,
                           .dy = dy,
                           .weights = weights,
                           .dx = test.add(p.dx, "a convolution's input gradient")});
  operations.emplace_back(op::ConvolveWeightGradient{
      .window = window,
      .filters = kFilters,
      .x = x,
      .dy = dy,
      .dweights = test.add_as(DType::f32, p.dweights, "a convolution's weight gradient")});
}

/// One row of one head. A query's scores are so much higher for every other token that each of
/// those has a probability of 1/16, and then no precision changes a result.
void add_attention(TestProgram& test) {
  constexpr int kTokens = 32;
  constexpr int kSize = 8;
  constexpr float kShare = 2.0F / kTokens;
  Values q = pattern(kTokens * kSize, 5);
  Values k = pattern(kTokens * kSize, 7);
  Values v(q.size());
  Values dy(q.size());
  for (int i = 0; i < kTokens * kSize; ++i) {
    const int column = i % kSize;
    (column % 2 == 0 ? q : k)[i] = 0;
    if (column == 0) q[i] = k[i] = i / kSize % 2 == 0 ? 4 : -4;
    v[i] = static_cast<float>(1 - i % 11 % 3);
    dy[i] = static_cast<float>(i % 13 % 3 - 1);
  }
  // Calls visit(start of the query, start of the key) for each pair that counts.
  const auto for_each_pair = [](const auto& visit) {
    for (int query = 0; query < kTokens; ++query) {
      for (int key = query % 2; key < kTokens; key += 2) visit(query * kSize, key * kSize);
    }
  };
  Values y(q.size());
  for_each_pair([&](int query, int key) {
    for (int i = 0; i < kSize; ++i) y[query + i] += kShare * v[key + i];
  });
  Values dq(q.size());
  Values dk(q.size());
  Values dv(q.size());
  for_each_pair([&](int query, int key) {
    float slope = 0;
    for (int i = 0; i < kSize; ++i) slope += kShare * dy[query + i] * (v[key + i] - y[query + i]);
    for (int i = 0; i < kSize; ++i) {
      dq[query + i] += slope * k[key + i];
      dk[key + i] += slope * q[query + i];
      dv[key + i] += kShare * dy[query + i];
    }
  });
  const auto columns = [&](const Values& values, const char* work = nullptr) {
    return op::Columns{.tensor = test.add(values, work), .stride = kSize};
  };
  const op::Attend attend{
      .attention = {.tokens = kTokens,
                    .rows = 1,
                    .longest = kTokens,
                    .heads = 1,
                    .key_heads = 1,
                    .head_size = kSize,
                    .offsets = test.add_as(DType::i32, {0, kTokens}, nullptr),
                    .q = columns(q),
                    .k = columns(k),
                    .v = columns(v)},
      .y = test.add(y, "attention"),
      .statistics =
          test.add_as(DType::f32, Values(kTokens, 16 - std::log(kShare)), "attention's sum")};
  test.program.operations.emplace_back(attend);
  test.program.operations.emplace_back(
      op::AttendBackward{.attention = attend.attention,
                         .y = attend.y,
                         .statistics = attend.statistics,
                         .dy = test.add(dy),
                         .dq = columns(dq, "attention's query gradient"),
                         .dk = columns(dk, "attention's key gradient"),
                         .dv = columns(dv, "attention's value gradient")});
}

void write(Backend& backend, const Tensor& tensor, const Values& values) {
  if (tensor.dtype == DType::i32) {
    const std::vector<std::int32_t> whole(values.begin(), values.end());
    backend.write(tensor.offset, std::as_bytes(std::span(whole)));
    return;
  }
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), math::to_bfloat16);
  backend.write(tensor.offset, tensor.dtype == DType::bf16 ? std::as_bytes(std::span(halves))
                                                           : std::as_bytes(std::span(values)));
}

Values read(Backend& backend, const Tensor& tensor) {
  Values values(tensor.count);
  if (tensor.dtype == DType::f32) {
    backend.read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::uint16_t> halves(values.size());
  backend.read(tensor.offset, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), math::from_bfloat16);
  return values;
}

std::optional<std::string> first_wrong_number(Backend& backend, const TestProgram& test) {
  backend.allocate(test.bytes);
  for (const auto& [tensor, values, work] : test.entries) {
    if (work == nullptr) write(backend, test.program[tensor], values);
  }
  const std::unique_ptr<Executable> executable = backend.compile(test.program);
  executable->run({});
  // bfloat16 holds whole numbers up to 256; a larger one may be rounded before and after its bias.
  const float rounding = test.activations == DType::bf16 ? 1.0F / 128 : 0;
  for (const auto& [tensor, right, work] : test.entries) {
    if (work == nullptr) continue;
    const Values found = read(backend, test.program[tensor]);
    // Winograd's and Fourier's convolutions round even whole numbers, in step with the largest.
    const float noise = 1e-3F * std::ranges::max(right);
    for (std::size_t i = 0; i < right.size(); ++i) {
      if (std::abs(found[i] - right[i]) <= noise + rounding * std::abs(right[i])) continue;
      return fmt::format("{} gave {} where {} is right", work, found[i], right[i]);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> run_self_test(Backend& backend, DType activations) {
  TestProgram test{.activations = activations};
  add_kernels(test);
  add_matmuls(test);
  add_convolutions(test);
  return first_wrong_number(backend, test);
}

std::optional<std::string> run_attention_test(Backend& backend, DType activations) {
  TestProgram test{.activations = activations};
  add_attention(test);
  return first_wrong_number(backend, test);
}

}  // namespace gpurun::probe
