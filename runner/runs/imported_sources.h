#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace gpurun {

[[nodiscard]] bool is_source_code(const std::filesystem::path& file);
[[nodiscard]] bool has_shebang(const std::filesystem::path& file);
[[nodiscard]] bool is_configuration(const std::filesystem::path& file);
/// Whether the folder is of an environment, or of a run.
[[nodiscard]] bool is_environment_or_run(const std::filesystem::path& folder);

/// Where the search for a program's own code begins.
struct CommandEntry {
  std::string words;                           ///< Of its command and its `env`, each with a NUL.
  std::vector<std::filesystem::path> files;    ///< Those that the command names.
  std::vector<std::filesystem::path> folders;  ///< Its `workdir` and its search path for modules.
};

/// The source and configuration files that the entry imports or names, and those that they do in
/// turn. It goes by the text, in any language, and leaves installed packages out.
[[nodiscard]] std::set<std::filesystem::path> find_command_sources(const CommandEntry& entry);

}  // namespace gpurun
