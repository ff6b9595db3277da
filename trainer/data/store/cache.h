#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "trainer/data/sources/sources.h"

namespace gpurun {

/// The file name of the store for a request. It changes with any option, and with the path, size
/// or times of any source.
[[nodiscard]] std::string store_name(const DataRequest& request, const Sources& sources);

/// `$XDG_CACHE_HOME/gpurun` or `~/.cache/gpurun`, made if need be; or an Error of `Fault::system`.
[[nodiscard]] std::filesystem::path user_cache();
/// `$TMPDIR` or /tmp.
[[nodiscard]] std::filesystem::path temporary_folder();
/// A folder in that one which only this user can enter; or an Error of `Fault::system`.
[[nodiscard]] std::filesystem::path temporary_cache();

/// The most that a cache keeps.
struct CacheLimits {
  std::int64_t bytes = std::int64_t{20} << 30;
  std::int64_t stores = 500;
  bool chosen = false;  ///< By the user. Otherwise a quarter of the disk's room is a limit too.
};

/// The limits, with the size that GPURUN_CACHE_SIZE gives.
[[nodiscard]] CacheLimits chosen_cache_limits();

/// Removes what killed processes have left, and the stores used longest ago until the rest keep to
/// `limits`. A store that a process has open stays.
void trim_cache(const std::filesystem::path& folder, const CacheLimits& limits = {});

}  // namespace gpurun
