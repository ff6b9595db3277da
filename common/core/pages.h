#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

// Advice to the kernel on parts of a mapped file. Where it is refused, only speed is lost.
namespace gpurun {

[[nodiscard]] std::int64_t page_bytes();

/// Whether touching a page that is not in memory also fetches a large stretch around it, as it
/// does by default. For scattered reads, that crowds out the pages that are wanted.
void set_read_around(std::span<const std::byte> mapped, bool wanted);

/// Has the disk start on these bytes, and does not wait for them.
void fetch_ahead(std::span<const std::byte> mapped);

/// Takes pages that have been read out of this process's resident memory. They stay readable.
void drop_pages(std::span<const std::byte> mapped);
/// Passes all of it to `read`, in parts whose pages are then dropped.
void read_through(std::span<const std::byte> mapped,
                  const std::function<void(std::span<const std::byte>)>& read);

}  // namespace gpurun
