#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "trainer/data/dataset.h"
#include "trainer/data/source/sources.h"

namespace gpurun {

/// The file name of the store for a request. It changes with any option, and with the path, size
/// or times of any source.
[[nodiscard]] std::string store_name(const DataRequest& request, const Sources& sources);

/// `$XDG_CACHE_HOME/gpurun` or `~/.cache/gpurun`, made if need be; none where it cannot be.
[[nodiscard]] std::optional<std::filesystem::path> user_cache();
/// A folder under `$TMPDIR` that only this user can enter.
[[nodiscard]] std::filesystem::path temporary_cache();

struct CacheLimits {
  std::int64_t bytes = std::int64_t{20} << 30;
  std::int64_t stores = 500;
};

/// Removes abandoned drafts, and the stores used longest ago until the rest keep to `limits` and
/// to a quarter of the room on their disk. A store that a process has open stays.
void trim_cache(const std::filesystem::path& folder, const CacheLimits& limits = {});

}  // namespace gpurun
