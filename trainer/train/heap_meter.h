#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "common/core/descriptor.h"

namespace gpurun {

/// Measures by how much this process's private memory grows from now on, whoever allocates it.
class HeapMeter {
 public:
  HeapMeter();

  /// The most that has been seen, in a look now and in one every few hundredths of a second.
  [[nodiscard]] std::int64_t peak_bytes();

 private:
  /// Returns what it sees.
  std::int64_t look();

  Descriptor counts_;
  std::atomic<std::int64_t> peak_ = 0;
  std::jthread thread_;
  std::int64_t start_ = 0;  ///< Taken last, so that it includes the thread's stack.
};

}  // namespace gpurun
