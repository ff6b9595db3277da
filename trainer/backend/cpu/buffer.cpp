#include "trainer/backend/cpu/buffer.h"

#include <sys/mman.h>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun::cpu {

void Buffer::reserve(std::int64_t bytes) {
  if (bytes <= size_) return;
  release();
  const auto length = static_cast<std::size_t>(bytes) + kSlack;
  void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw Error({.fault = Fault::missing_resource,
                 .cause = "the system refused " + format_bytes(bytes) + " of memory",
                 .remedy = "set a lower resources.memory, or raise the limit (ulimit -v)"});
  }
  // Only advice: huge pages spare the address cache where a step sweeps many megabytes.
  ::madvise(start, length, MADV_HUGEPAGE);
  start_ = start;
  size_ = bytes;
}

void Buffer::release() noexcept {
  if (start_ != nullptr) ::munmap(start_, static_cast<std::size_t>(size_) + kSlack);
  start_ = nullptr;
  size_ = 0;
}

}  // namespace gpurun::cpu
