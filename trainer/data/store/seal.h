#pragma once

#include <cstdint>
#include <ctime>

// A seal is a file's time of modification, which any later write changes. It spares a reader the
// hashing of a whole store. In whole seconds it also says that the content has reached the disk.
// Until then a crash could keep the time and lose the content, so its nanoseconds name the boot.
namespace gpurun {

/// Without waiting for the disk. False where other hosts may see the file, or its time is coarser.
[[nodiscard]] bool seal_for_this_boot(int descriptor, std::int64_t seconds);
/// Waits for the disk. False, with `errno`, if the content could not be written.
[[nodiscard]] bool seal_for_good(int descriptor, std::int64_t seconds);

[[nodiscard]] bool is_sealed(const timespec& modified, std::int64_t seconds);

}  // namespace gpurun
