#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "trainer/backend/cuda/api/driver.h"
#include "trainer/backend/cuda/device.h"

// Sole owners of what the driver and the libraries hand out.
namespace gpurun::cuda {

/// Calls a function that was looked up at run time, and drops its status: after a fault a release
/// fails too, and that must not hide the error that is already on its way.
template <typename Handle>
struct Release {
  int (*function)(Handle) = nullptr;

  void operator()(Handle handle) const noexcept {
    if (!device_abandoned()) function(handle);
  }
};

template <typename Handle>
using UniqueHandle = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Handle>>;

using Stream = UniqueHandle<StreamHandle>;
using Event = UniqueHandle<EventHandle>;

/// A stream that does not synchronise with the default one.
[[nodiscard]] Stream make_stream();
[[nodiscard]] Event make_event();
/// An event that also notes when the GPU passes it.
[[nodiscard]] Event make_timing_event();
/// The GPU must have passed both.
[[nodiscard]] double seconds_between(const Event& start, const Event& end);
/// Makes what `later` queues from now on wait for all that `earlier` has queued so far.
void order_after(const Stream& later, const Stream& earlier, const Event& through);

/// Counts the device memory that a back end holds.
struct MemoryMeter {
  std::int64_t bytes = 0;
  std::int64_t peak_bytes = 0;
};

/// Memory on the GPU. No queued work may use it when it moves or goes.
class DeviceMemory {
 public:
  explicit DeviceMemory(MemoryMeter& meter) : meter_(meter) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { release(); }

  /// Makes it at least `bytes` long. Growing moves it and loses its content.
  void reserve(std::int64_t bytes);
  void release() noexcept;

  [[nodiscard]] Address address(std::int64_t offset = 0) const {
    return address_ + static_cast<Address>(offset);
  }
  /// The address in the form that kernels and libraries take. The host cannot use it.
  template <typename T = std::byte>
  [[nodiscard]] T* pointer(std::int64_t offset = 0) const {
    return reinterpret_cast<T*>(address(offset));  // NOLINT(performance-no-int-to-ptr)
  }
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  MemoryMeter& meter_;
  Address address_ = 0;
  std::int64_t size_ = 0;
};

/// Page-locked host memory. A copy reads or writes it when it executes, not when it is queued.
class PinnedMemory {
 public:
  /// Makes it at least `bytes` long. Growing moves it and loses its content.
  void reserve(std::int64_t bytes);

  template <typename T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(start_.get());
  }

 private:
  UniqueHandle<void*> start_;
  std::int64_t size_ = 0;
};

void copy_to_device(Address to, const void* from, std::int64_t bytes, const Stream& stream);
void copy_to_host(void* to, Address from, std::int64_t bytes, const Stream& stream);
void fill_with_zeros(Address to, std::int64_t bytes, const Stream& stream);
void record(const Event& event, const Stream& stream);

}  // namespace gpurun::cuda
