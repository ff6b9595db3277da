#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/core/records.h"

namespace gpurun {

/// Rows from all over a split, in their order: all of a small one, and always the same.
class Sample {
 public:
  /// It takes about `bytes` of inputs, but at least a few hundred rows unless they are huge.
  Sample(const Records& records, std::int64_t bytes);

  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] const Records& records() const { return *records_; }

  [[nodiscard]] std::span<const std::byte> input(std::size_t i) const {
    const std::int64_t size = records_->format.input_bytes();
    return records_->inputs.subspan(rows_[i] * size, size);
  }
  /// The input as an array of one of the types that its format names.
  template <typename Value>
  [[nodiscard]] std::span<const Value> values(std::size_t i) const {
    const std::span<const std::byte> bytes = input(i);
    return {reinterpret_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value)};
  }
  [[nodiscard]] std::int32_t class_of(std::size_t i) const { return records_->classes()[rows_[i]]; }
  [[nodiscard]] float target(std::size_t i, std::int64_t output) const {
    return records_->numbers()[rows_[i] * records_->format.targets + output];
  }

 private:
  const Records* records_;
  std::vector<std::uint32_t> rows_;
};

}  // namespace gpurun
