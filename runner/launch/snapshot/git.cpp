#include "runner/launch/snapshot/git.h"

#include <algorithm>
#include <vector>

#include "runner/devices/system_file.h"
#include "runner/launch/child.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> git(const fs::path& folder, const std::vector<std::string>& words) {
  // A hook's variables would name another repository.
  ProcessSpec command{.words = {"git", "--no-optional-locks", "-C", folder.string()},
                      .unset = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}};
  command.words.insert(command.words.end(), words.begin(), words.end());
  const CapturedOutput answer = run_and_capture(command, std::chrono::seconds(30));
  return answer.code == 0 ? std::optional(answer.output) : std::nullopt;
}

}  // namespace

std::optional<fs::path> git_top(const fs::path& folder) {
  return git(folder, {"rev-parse", "--show-toplevel"});
}

std::optional<GitState> git_state(const fs::path& top, const std::set<fs::path>& code) {
  const std::optional<std::string> commit = git(top, {"rev-parse", "--verify", "HEAD"});
  if (!commit) return std::nullopt;
  const auto status = git(top, {"status", "--porcelain", "-z", "--untracked-files=normal"});
  const auto counts = [&](std::string_view entry) {
    if (!entry.starts_with("?? ")) return true;
    // An untracked folder stands for all within it.
    const fs::path path = top / entry.substr(3);
    const auto first = code.lower_bound(path);
    return first != code.end() &&
           (*first == path || (entry.ends_with('/') && first->native().starts_with(path.native())));
  };
  // A tree that git could not compare in time is not known to be clean.
  return GitState{.commit = *commit,
                  .dirty = !status || std::ranges::any_of(split(*status, '\0'), counts)};
}

}  // namespace gpurun
