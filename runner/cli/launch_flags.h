#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runner/cli/help/usage.h"
#include "runner/launch/process_spec.h"

namespace gpurun {

struct CommandContext;
struct LaunchOptions;
struct OutputRedirects;

/// torchrun's command line, cut up as it would be.
struct LaunchFlags {
  /// By their whole name with hyphens, such as "nproc-per-node". A switch has the value "1".
  std::map<std::string, std::string, std::less<>> flags;
  std::vector<std::string> script;  ///< With its arguments.

  [[nodiscard]] std::string flag(std::string_view name, const std::string& otherwise = "") const;
  [[nodiscard]] bool has(std::string_view name) const { return !flag(name).empty(); }
  /// The flag's value, by default the first of the choices. Throws for any other.
  [[nodiscard]] std::string choice(std::string_view name, const std::vector<std::string>& choices,
                                   std::string_view why_no_other = "") const;
};

[[noreturn]] void refuse_flag(std::string_view name, std::string cause, std::string remedy);
/// `text` is that flag's value, or a part of it. `others` ends the refusal, as in ", or auto".
[[nodiscard]] int flag_number(std::string_view name, std::string_view text, int least, int most,
                              std::string_view others = "");
/// What stands between the commas of a value, less any spaces around it.
[[nodiscard]] std::vector<std::string_view> flag_items(std::string_view text);
[[nodiscard]] std::string_view trimmed(std::string_view text);

/// A flag may be spelled with underscores, or cut short where that is clear. `PET_FLAG` in the
/// environment is its default. Throws for one that is unknown.
[[nodiscard]] LaunchFlags read_launch_flags(const std::vector<std::string>& words,
                                            const EnvironmentMap& environment);

[[nodiscard]] std::string launch_help();
/// For the completions and the man page.
[[nodiscard]] CommandUsage launch_usage();

/// Reads the flags about the nodes and their rendezvous into `options`: the job's id, and either
/// its `rendezvous` or its `address` and `port`.
void read_nodes(const LaunchFlags& words, LaunchOptions& options);

/// What the flags say about the workers' output. `context` has the job's id and role.
[[nodiscard]] OutputRedirects read_redirects(const LaunchFlags& words,
                                             const CommandContext& context);

}  // namespace gpurun
