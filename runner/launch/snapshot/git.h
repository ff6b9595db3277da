#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

// What git says of a program's code. Without git, or outside a repository, it says nothing.
namespace gpurun {

struct GitState {
  std::string commit;
  bool dirty = false;
};

/// The top of the work tree that the folder is in.
[[nodiscard]] std::optional<std::filesystem::path> git_top(const std::filesystem::path& folder);

/// The tree is dirty if a tracked file has changed, or one of `code` is neither tracked nor
/// ignored. Other untracked files, such as results, do not count.
[[nodiscard]] std::optional<GitState> git_state(const std::filesystem::path& top,
                                                const std::set<std::filesystem::path>& code);

}  // namespace gpurun
