#include "tests/simulated_gpu/driver/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace gpurun::simulated_driver {
namespace {

constexpr std::size_t kGranule = std::size_t{1} << kGranuleBits;
/// All that the driver promises. An allocation has exactly this alignment, and no better.
constexpr std::size_t kAlignment = 256;
constexpr int kReservation = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Allocation {
  const Context* context;
  Range mapping;  // With guards at both ends.
  Range usable;
  std::vector<bool> committed;  // By granule.
  bool freed = false;
  bool exposed = false;
};

struct Memory {
  // By the end of the mapping. Freed ones keep their addresses, so that no stale pointer is valid.
  std::map<std::uintptr_t, Allocation> allocations;
  std::vector<Allocation*> exposed;
};

Allocation* around(std::uintptr_t address) {
  auto& allocations = the<Memory>().allocations;
  const auto found = allocations.upper_bound(address);
  const bool inside = found != allocations.end() && found->second.mapping.begin <= address;
  return inside ? &found->second : nullptr;
}

void* start(const Range& range) { return reinterpret_cast<void*>(range.begin); }
std::size_t size(const Range& range) { return range.end - range.begin; }

}  // namespace

std::uintptr_t allocate(Context& context, std::size_t bytes) {
  context.take(bytes);
  const std::size_t granules = bytes / kGranule + 3;
  void* pages = mmap(nullptr, granules * kGranule, PROT_NONE, kReservation, -1, 0);
  if (pages == MAP_FAILED) {
    context.give_back(bytes);
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  const auto first = reinterpret_cast<std::uintptr_t>(pages);
  const Range mapping{first, first + granules * kGranule};
  const std::uintptr_t address = first + kGranule + kAlignment;
  the<Memory>().allocations[mapping.end] = {
      &context, mapping, {address, address + bytes}, std::vector<bool>(granules + 1)};
  return address;
}

void release(Context& context, std::uintptr_t address) {
  Allocation* allocation = around(address);
  if (!allocation || allocation->freed || allocation->usable.begin != address ||
      allocation->context != &context) {
    refuse(CUDA_ERROR_INVALID_VALUE,
           hex(address) + " is not the start of a live allocation of this context");
  }
  allocation->freed = true;
  allocation->committed = std::vector<bool>();
  madvise(start(allocation->mapping), size(allocation->mapping), MADV_DONTNEED);
  context.give_back(size(allocation->usable));
}

bool is_device_address(std::uintptr_t address) { return around(address) != nullptr; }

std::string objection(const Context& context, std::uintptr_t address, std::size_t bytes) {
  const Allocation* allocation = around(address);
  std::string reason;
  if (!allocation) {
    reason = address < kGranule ? "a null pointer" : "not device memory (a host pointer?)";
  } else if (allocation->freed) {
    reason = "freed device memory";
  } else if (allocation->context != &context) {
    reason = "another card's memory";
  } else if (!allocation->usable.holds(address, bytes)) {
    const auto offset = static_cast<std::intptr_t>(address - allocation->usable.begin);
    reason = "out of bounds: at offset " + std::to_string(offset) + " of an allocation of " +
             std::to_string(size(allocation->usable)) + " bytes";
  } else {
    return {};
  }
  return std::to_string(bytes) + " bytes at " + hex(address) + ", which is " + reason;
}

Range expose(std::uintptr_t address, std::size_t bytes) {
  Allocation& allocation = *around(address);
  if (!allocation.exposed) {
    if (mprotect(start(allocation.mapping), size(allocation.mapping), PROT_READ | PROT_WRITE) !=
        0) {
      // Kernels call this from fibres, which no exception can leave.
      std::perror("simulated GPU: the host cannot back the card's memory");
      std::abort();
    }
    allocation.exposed = true;
    the<Memory>().exposed.push_back(&allocation);
  }
  const auto clipped = [&](std::size_t first, std::size_t end) {
    return Range{std::max(first * kGranule, allocation.usable.begin),
                 std::min(end * kGranule, allocation.usable.end)};
  };
  const std::size_t first = address / kGranule;
  const std::size_t end = (address + bytes + kGranule - 1) / kGranule;
  for (std::size_t granule = first; granule < end; ++granule) {
    auto committed = allocation.committed[granule - allocation.mapping.begin / kGranule];
    if (committed) continue;
    committed = true;
    // All ones is NaN as a float of any width, and out of range as an index.
    const Range fresh = clipped(granule, granule + 1);
    std::memset(start(fresh), 0xff, size(fresh));
  }
  return clipped(first, end);
}

void hide_device_memory() {
  for (Allocation* allocation : the<Memory>().exposed) {
    mprotect(start(allocation->mapping), size(allocation->mapping), PROT_NONE);
    allocation->exposed = false;
  }
  the<Memory>().exposed.clear();
}

}  // namespace gpurun::simulated_driver
