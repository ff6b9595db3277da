#include "trainer/backend/cuda/handles.h"

#include <algorithm>

#include "common/core/units.h"

namespace gpurun::cuda {
namespace {

Event event_with(unsigned flags) {
  EventHandle handle = nullptr;
  check(driver().cuEventCreate(&handle, flags), "create an event");
  return {handle, {driver().cuEventDestroy_v2}};
}

}  // namespace

Stream make_stream() {
  StreamHandle handle = nullptr;
  check(driver().cuStreamCreate(&handle, kCU_STREAM_NON_BLOCKING), "create a stream");
  return {handle, {driver().cuStreamDestroy_v2}};
}

Event make_event() { return event_with(kCU_EVENT_DISABLE_TIMING); }

Event make_timing_event() { return event_with(kCU_EVENT_DEFAULT); }

double seconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "time its work");
  return milliseconds / 1000.0;
}

void record(const Event& event, const Stream& stream) {
  check(driver().cuEventRecord(event.get(), stream.get()), "record an event");
}

void order_after(const Stream& later, const Stream& earlier, const Event& through) {
  record(through, earlier);
  check(driver().cuStreamWaitEvent(later.get(), through.get(), 0), "order two streams");
}

void DeviceMemory::reserve(std::int64_t bytes) {
  if (bytes <= size_) return;
  release();
  Address address = 0;
  check(driver().cuMemAlloc_v2(&address, static_cast<std::size_t>(bytes)),
        "allocate " + format_bytes(bytes));
  address_ = address;
  size_ = bytes;
  meter_.bytes += bytes;
  meter_.peak_bytes = std::max(meter_.peak_bytes, meter_.bytes);
}

void DeviceMemory::release() noexcept {
  if (size_ > 0 && !device_abandoned()) driver().cuMemFree_v2(address_);
  meter_.bytes -= size_;
  address_ = 0;
  size_ = 0;
}

void PinnedMemory::reserve(std::int64_t bytes) {
  if (bytes <= size_) return;
  start_.reset();
  size_ = 0;
  void* start = nullptr;
  check(driver().cuMemHostAlloc(&start, static_cast<std::size_t>(bytes), 0),
        "pin " + format_bytes(bytes) + " of the host's memory");
  start_ = {start, {driver().cuMemFreeHost}};
  size_ = bytes;
}

void copy_to_device(Address to, const void* from, std::int64_t bytes, const Stream& stream) {
  if (bytes == 0) return;
  check(driver().cuMemcpyHtoDAsync_v2(to, from, static_cast<std::size_t>(bytes), stream.get()),
        "receive data");
}

void copy_to_host(void* to, Address from, std::int64_t bytes, const Stream& stream) {
  if (bytes == 0) return;
  check(driver().cuMemcpyDtoHAsync_v2(to, from, static_cast<std::size_t>(bytes), stream.get()),
        "send data");
}

void fill_with_zeros(Address to, std::int64_t bytes, const Stream& stream) {
  if (bytes == 0) return;
  check(driver().cuMemsetD8Async(to, 0, static_cast<std::size_t>(bytes), stream.get()),
        "clear memory");
}

}  // namespace gpurun::cuda
