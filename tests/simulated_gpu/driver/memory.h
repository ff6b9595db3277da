#pragma once

#include "tests/simulated_gpu/driver/context.h"

// Device memory. An address is a host address too, so that kernels can follow pointers, but its
// pages are open only while work runs. They are committed, and filled with NaN, on first use.
namespace gpurun::simulated_driver {

/// Memory is committed in aligned granules of 2 to this power bytes.
inline constexpr unsigned kGranuleBits = 16;

/// The addresses from `begin` up to, and without, `end`.
struct Range {
  [[nodiscard]] bool holds(std::uintptr_t address, std::size_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

[[nodiscard]] std::uintptr_t allocate(Context& context, std::size_t bytes);
void release(Context& context, std::uintptr_t address);

/// Whether the address is, or was, in device memory of any card.
[[nodiscard]] bool is_device_address(std::uintptr_t address);

/// Why a context may not use the range: "4 bytes at 0x10, which ...". Empty if it may.
[[nodiscard]] std::string objection(const Context& context, std::uintptr_t address,
                                    std::size_t bytes);

/// Makes a range that meets no objection usable, and returns the usable range around it.
Range expose(std::uintptr_t address, std::size_t bytes);

/// Closes all that was exposed.
void hide_device_memory();

}  // namespace gpurun::simulated_driver
