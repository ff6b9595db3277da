#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace gpurun::conformance {

/// Bytes on the 64-byte boundary that `Records` promises.
class AlignedBytes {
 public:
  template <typename T>
  void append(T value) {
    lines_.resize((size_ + sizeof value + 63) / 64);
    std::memcpy(reinterpret_cast<std::byte*>(lines_.data()) + size_, &value, sizeof value);
    size_ += sizeof value;
  }
  [[nodiscard]] std::span<const std::byte> view() const {
    return std::as_bytes(std::span(lines_)).first(size_);
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::vector<Line> lines_;
  std::size_t size_ = 0;
};

}  // namespace gpurun::conformance
