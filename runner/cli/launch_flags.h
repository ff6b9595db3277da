#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/environment.h"
#include "runner/manual/usage.h"

namespace gpurun {

/// torchrun's command line, cut up as it would be.
struct LaunchWords {
  /// By their whole name with hyphens, such as "nproc-per-node". A switch has the value "1".
  std::map<std::string, std::string, std::less<>> flags;
  std::vector<std::string> script;  ///< With its arguments.
};

/// A flag may be spelled with underscores, or cut short where that is clear. `PET_FLAG` in the
/// environment is its default. Throws for one that is unknown, or that gpurun cannot honour.
[[nodiscard]] LaunchWords read_launch_words(const std::vector<std::string>& words,
                                            const EnvironmentMap& environment);

[[nodiscard]] std::string launch_help();
/// For the completions and the man page.
[[nodiscard]] CommandUsage launch_usage();

}  // namespace gpurun
