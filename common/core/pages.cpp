#include "common/core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace gpurun {
namespace {

void advise(std::span<const std::byte> bytes, int advice) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_bytes();
  ::madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), advice);
}

}  // namespace

std::int64_t page_bytes() {
  static const std::int64_t bytes = ::sysconf(_SC_PAGESIZE);
  return bytes;
}

void set_read_around(std::span<const std::byte> mapped, bool wanted) {
  advise(mapped, wanted ? MADV_NORMAL : MADV_RANDOM);
}

void fetch_ahead(std::span<const std::byte> mapped) {
  // One request fetches no more than the disk's read-ahead, which is seldom less than this.
  constexpr std::size_t kRequestBytes = 128 << 10;
  for (std::size_t at = 0; at < mapped.size(); at += kRequestBytes) {
    advise(mapped.subspan(at, std::min(kRequestBytes, mapped.size() - at)), MADV_WILLNEED);
  }
}

void drop_pages(std::span<const std::byte> mapped) { advise(mapped, MADV_DONTNEED); }

void read_through(std::span<const std::byte> mapped,
                  const std::function<void(std::span<const std::byte>)>& read) {
  constexpr std::size_t kPartBytes = 4 << 20;
  for (std::size_t at = 0; at < mapped.size(); at += kPartBytes) {
    const auto part = mapped.subspan(at, std::min(kPartBytes, mapped.size() - at));
    read(part);
    drop_pages(part);
  }
}

}  // namespace gpurun
