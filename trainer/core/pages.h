#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Advice to the kernel on parts of a mapped file. Where it is refused, only speed is lost.
namespace gpurun {

[[nodiscard]] std::int64_t page_bytes();

/// Whether touching a page that is not in memory also fetches a large stretch around it, as it
/// does by default. For scattered reads, that crowds out the pages that are wanted.
void set_read_around(std::span<const std::byte> mapped, bool wanted);

/// Has the disk start on these bytes, and does not wait for them.
void fetch_ahead(std::span<const std::byte> mapped);

}  // namespace gpurun
