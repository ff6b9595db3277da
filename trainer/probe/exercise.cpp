#include "trainer/probe/exercise.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace gpurun::probe {
namespace {

using Values = std::vector<float>;

/// A program, with what its inputs hold and what its results must be.
struct Sheet {
  struct Entry {
    TensorId tensor;
    Values values;
    const char* work = nullptr;  ///< Null for an input.
  };

  TensorId add(Values values, const char* work = nullptr) {
    const TensorId id = program.add({.count = std::ssize(values), .offset = bytes});
    bytes += round_up(program[id].bytes(), kAlignment);
    entries.push_back({id, std::move(values), work});
    return id;
  }

  Program program;
  std::vector<Entry> entries;
  std::int64_t bytes = 0;
};

/// Small whole numbers, so that no order of summing changes a result.
Values pattern(int count, int period) {
  Values values(count);
  const int middle = period / 2;
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(i * 3 % period - middle);
  return values;
}

void add_kernel(Sheet& sheet) {
  constexpr int kCount = 1000;
  const Values x = pattern(kCount, 7);
  const Values addend = pattern(kCount, 5);
  Values y(kCount);
  for (int i = 0; i < kCount; ++i) y[i] = std::max(x[i] + addend[i], 0.0F);
  sheet.program.operations.emplace_back(op::Activate{.activation = Activation::relu,
                                                     .x = sheet.add(x),
                                                     .addend = sheet.add(addend),
                                                     .y = sheet.add(y, "a kernel")});
}

void add_matmul(Sheet& sheet) {
  constexpr int kM = 24;
  constexpr int kN = 16;
  constexpr int kK = 32;
  const Values a = pattern(kM * kK, 7);
  const Values b = pattern(kN * kK, 11);
  const Values bias = pattern(kN, 5);
  Values c(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    c[i] = bias[i % kN];
    for (int k = 0; k < kK; ++k) c[i] += a[i / kN * kK + k] * b[i % kN * kK + k];
  }
  sheet.program.operations.emplace_back(op::Matmul{.m = kM,
                                                   .n = kN,
                                                   .k = kK,
                                                   .transpose_b = true,
                                                   .a = sheet.add(a),
                                                   .b = sheet.add(b),
                                                   .bias = sheet.add(bias),
                                                   .c = sheet.add(c, "a matmul")});
}

void add_convolution(Sheet& sheet) {
  constexpr int kIn = 8;
  constexpr int kSize = 3;
  constexpr int kOut = kIn - kSize + 1;
  constexpr int kChannels = 4;
  constexpr int kFilters = 8;
  constexpr int kLine = kSize * kChannels;  // One line of a window is contiguous.
  const Values x = pattern(kIn * kIn * kChannels, 7);
  const Values weights = pattern(kFilters * kSize * kLine, 5);
  Values y(kOut * kOut * kFilters);
  for (int i = 0; i < std::ssize(y); ++i) {
    const int cell = i / kFilters;
    const int corner = (cell / kOut * kIn + cell % kOut) * kChannels;
    for (int tap = 0; tap < kSize * kLine; ++tap) {
      y[i] += x[corner + tap / kLine * kIn * kChannels + tap % kLine] *
              weights[i % kFilters * kSize * kLine + tap];
    }
  }
  const Slide slide{.input = kIn, .output = kOut, .size = kSize};
  sheet.program.operations.emplace_back(
      op::Convolve{.window = {.rows = 1, .channels = kChannels, .height = slide, .width = slide},
                   .filters = kFilters,
                   .x = sheet.add(x),
                   .weights = sheet.add(weights),
                   .y = sheet.add(y, "a convolution")});
}

}  // namespace

std::optional<std::string> exercise(Backend& backend) {
  // Winograd's and Fourier's convolutions round even whole numbers.
  constexpr float kTolerance = 2e-3F;
  Sheet sheet;
  add_kernel(sheet);
  add_matmul(sheet);
  add_convolution(sheet);

  backend.allocate(sheet.bytes);
  for (const auto& [tensor, values, work] : sheet.entries) {
    if (work == nullptr)
      backend.write(sheet.program[tensor].offset, std::as_bytes(std::span(values)));
  }
  const std::unique_ptr<Executable> executable = backend.compile(sheet.program);
  executable->run({});
  for (const auto& [tensor, right, work] : sheet.entries) {
    if (work == nullptr) continue;
    Values found(right.size());
    backend.read(sheet.program[tensor].offset, std::as_writable_bytes(std::span(found)));
    for (std::size_t i = 0; i < right.size(); ++i) {
      if (std::abs(found[i] - right[i]) <= kTolerance) continue;
      return fmt::format("{} gave {} where {} is right", work, found[i], right[i]);
    }
  }
  return std::nullopt;
}

}  // namespace gpurun::probe
