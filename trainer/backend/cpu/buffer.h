#pragma once

#include <cstddef>
#include <cstdint>

namespace gpurun::cpu {

/// Zeroed, page-aligned memory straight from the system.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  /// Makes it at least `bytes` long. Growing moves it and loses its content.
  void reserve(std::int64_t bytes);
  void release() noexcept;

  template <typename T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(start_);
  }
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  /// A vector that starts within the buffer may be read whole.
  static constexpr std::size_t kSlack = 64;

  void* start_ = nullptr;
  std::int64_t size_ = 0;
};

}  // namespace gpurun::cpu
