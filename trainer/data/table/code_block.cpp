#include "trainer/data/table/code_block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace gpurun {
namespace {

constexpr std::array kPowers = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
/// In place of the decimals, for a column that is kept as doubles.
constexpr std::int32_t kUnpacked = std::ssize(kPowers);
constexpr double kLargest = 2e9;
constexpr std::int32_t kGap = INT32_MIN;
constexpr std::int32_t kMinusZero = INT32_MIN + 1;

/// How many values from the start are integers over `power`. It sets their `words`.
std::size_t scale(std::span<const double> values, double power, std::int32_t* words) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    const double scaled = value * power;
    if (std::abs(scaled) < kLargest) {
      const auto word = static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled));
      if ((power == 1 ? word : word / power) != value) return i;
      words[i] = std::bit_cast<std::uint64_t>(value) == std::bit_cast<std::uint64_t>(-0.0)
                     ? kMinusZero
                     : word;
    } else if (std::isnan(value)) {
      words[i] = kGap;
    } else {
      return i;
    }
  }
  return values.size();
}

}  // namespace

void PackedCodes::pack(const CodeBlock& block) {
  rows_ = block.rows;
  columns_ = rows_ == 0 ? 0 : block.values.size() / rows_;
  words_.clear();
  for (std::size_t column = 0; column < columns_; ++column) {
    const std::span<const double> values = block.column(column);
    const std::size_t start = words_.size();
    words_.resize(start + 1 + rows_);
    std::int32_t decimals = 0;
    while (decimals < kUnpacked && scale(values, kPowers[decimals], &words_[start + 1]) < rows_) {
      ++decimals;
    }
    words_[start] = decimals;
    if (decimals < kUnpacked) continue;
    words_.resize(start + 1 + 2 * rows_);
    std::memcpy(&words_[start + 1], values.data(), values.size_bytes());
  }
}

std::span<std::byte> PackedCodes::room_for(std::size_t rows, std::size_t columns,
                                           std::size_t bytes) {
  rows_ = rows;
  columns_ = columns;
  words_.resize(std::min(bytes / sizeof(std::int32_t), columns * (1 + 2 * rows)));
  return std::as_writable_bytes(std::span(words_));
}

void PackedCodes::unpack(CodeBlock& block) const {
  block.rows = rows_;
  block.values.resize(rows_ * columns_);
  const std::int32_t* words = words_.data();
  for (std::size_t column = 0; column < columns_; ++column) {
    const std::span<double> values = block.column(column);
    const std::int32_t decimals = *words++;
    if (decimals == kUnpacked) {
      std::memcpy(values.data(), words, values.size_bytes());
      words += 2 * values.size();
      continue;
    }
    const double power = kPowers[decimals];
    for (double& value : values) {
      const std::int32_t word = *words++;
      value = word / power;
      if (word <= kMinusZero) value = word == kGap ? NAN : -0.0;
    }
  }
}

}  // namespace gpurun
