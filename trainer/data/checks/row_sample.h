#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/core/records.h"

namespace gpurun {

/// A copy of rows from all over a split, in their order: all of a small one, and always the same.
class RowSample {
 public:
  /// It takes about `bytes`, but at least a few hundred rows unless they are huge.
  RowSample(const Records& records, std::int64_t bytes);

  [[nodiscard]] std::size_t size() const { return targets_.size() / format_.target_bytes(); }
  [[nodiscard]] const RecordFormat& format() const { return format_; }

  [[nodiscard]] std::span<const std::byte> input(std::size_t i) const {
    return std::span(inputs_).subspan(i * format_.input_bytes(), format_.input_bytes());
  }
  /// The input as an array of one of the types that its format names.
  template <typename Value>
  [[nodiscard]] std::span<const Value> values(std::size_t i) const {
    const std::span<const std::byte> bytes = input(i);
    return {reinterpret_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value)};
  }
  [[nodiscard]] std::int32_t class_of(std::size_t i) const {
    return Records{.targets = targets_}.classes()[i];
  }
  [[nodiscard]] float target(std::size_t i, std::int64_t output) const {
    return Records{.targets = targets_}.numbers()[i * format_.targets + output];
  }

 private:
  RecordFormat format_;
  std::vector<std::byte> inputs_;
  std::vector<std::byte> targets_;
};

}  // namespace gpurun
