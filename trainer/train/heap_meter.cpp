#include "trainer/train/heap_meter.h"

#include <fcntl.h>
#include <malloc.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "common/core/pages.h"

namespace gpurun {
namespace {

constexpr std::chrono::milliseconds kLookEvery{50};
constexpr int kDataField = 6;  ///< In proc(5)'s statm: the pages of data and stack.

}  // namespace

HeapMeter::HeapMeter()
    : counts_(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC)),
      thread_([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        while (!stopped.wait_for(lock, stop, kLookEvery, [&] { return stop.stop_requested(); })) {
          look();
        }
      }) {
  // Free room at the heap's end would hide that much of its growth.
  ::malloc_trim(0);
  peak_ = start_ = look();
}

std::int64_t HeapMeter::look() {
  std::array<char, 256> text{};
  if (::pread(counts_.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  char* rest = text.data();
  std::int64_t pages = 0;
  for (int field = 0; field < kDataField; ++field) pages = std::strtoll(rest, &rest, 10);
  const std::int64_t bytes = pages * page_bytes();
  for (std::int64_t peak = peak_; bytes > peak && !peak_.compare_exchange_weak(peak, bytes);) {
  }
  return bytes;
}

std::int64_t HeapMeter::peak_bytes() {
  look();
  return peak_ - start_;
}

}  // namespace gpurun
