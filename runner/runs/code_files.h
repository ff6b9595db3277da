#pragma once

#include <filesystem>
#include <set>
#include <string_view>
#include <vector>

#include "runner/launch/snapshot/snapshot.h"

namespace gpurun {

/// All the code that a program might load. Unlike `find_command_sources` it does not ask what the
/// program imports, so it is right for any way to import.
struct CodeFiles {
  Originals originals;  ///< Each under the path that it was found by, and under its real one.
  /// The first folder that there was no time or room for; empty if there was none.
  std::filesystem::path left_out;
};

/// The `known` files, and the code and configuration in the `roots` and below them, nearest first.
/// Data, environments, runs and hidden folders are passed over.
[[nodiscard]] CodeFiles find_code_files(const Originals& known,
                                        const std::vector<std::filesystem::path>& roots);

/// Whether it is a script or a source file in any of the usual languages.
[[nodiscard]] bool is_code(const std::filesystem::path& file);
/// Whether the name of a folder, or a flag, speaks of configuration.
[[nodiscard]] bool speaks_of_configuration(std::string_view name);

// Folders outside a program's own from which it loads code of the user's.

/// The projects that are installed for editing in the environment of that Python.
[[nodiscard]] std::set<std::filesystem::path> editable_projects(
    const std::filesystem::path& python);

/// The folders that a script or a command puts on a search path or enters, and those of the
/// scripts that it names. Only whole paths and those that climb out of `home` count.
[[nodiscard]] std::set<std::filesystem::path> folders_named_in(std::string_view text,
                                                               const std::filesystem::path& home);

}  // namespace gpurun
