#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace gpurun::hub {

struct Progress {
  std::string_view file;
  std::int64_t done = 0;   ///< Bytes, with those of an earlier try.
  std::int64_t total = 0;  ///< 0 while it is not known.
  /// Empty, or what is waited for: "another process", "the hub's rate limit", "the next try".
  std::string_view waiting_for;
};

/// Called for each piece of a download, and at least once a second during it and in every pause.
/// To cancel it may throw; what has come is kept for the next time.
using OnProgress = std::function<void(const Progress&)>;

}  // namespace gpurun::hub
