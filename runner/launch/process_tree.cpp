#include "runner/launch/process_tree.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "common/core/error.h"
#include "common/core/folders.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::string file_of(pid_t pid, const char* name) {
  return read_file_or_empty(fs::path("/proc") / std::to_string(pid) / name);
}

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : numbers_in("/proc")) children.emplace(parent_of(pid), pid);
  return children;
}

std::vector<pid_t> descendants_except(pid_t ancestor, const std::vector<pid_t>& spared) {
  std::multimap<pid_t, pid_t> children = children_by_parent();
  std::vector<pid_t> found = {ancestor};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) {
      if (std::ranges::count(spared, child.mapped()) == 0) found.push_back(child.mapped());
    }
  }
  found.erase(found.begin());
  return found;
}

/// It saves reading all of /proc in the usual case.
bool has_children() {
  siginfo_t child{};
  return ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

std::vector<int> numbers_in(const fs::path& folder) {
  std::vector<int> numbers;
  for (const fs::path& entry : list_folder(folder)) {
    if (const auto number = leading_number(entry.filename().string())) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  return numbers;
}

std::string stat_of(pid_t pid) {
  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
  const std::string text = file_of(pid, "stat");
  const std::size_t name_end = text.rfind(") ");
  return name_end == std::string::npos ? "" : text.substr(name_end + 2);
}

pid_t parent_of(pid_t pid) {
  const std::string fields = stat_of(pid);
  return fields.empty() ? 0 : static_cast<pid_t>(leading_number(fields.substr(1)).value_or(0));
}

bool was_started_with(pid_t pid, const std::string& start) {
  return ('\0' + file_of(pid, "environ")).find('\0' + start) != std::string::npos;
}

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("", "become a subreaper");
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  return has_children() || ancestor != ::getpid() ? descendants_except(ancestor, {})
                                                  : std::vector<pid_t>{};
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 0 && pid != ancestor) pid = parent_of(pid);
  return pid == ancestor;
}

void signal_descendants(int signal) {
  for (const pid_t pid : descendants_of(::getpid())) ::kill(pid, signal);
}

void kill_descendants(const std::vector<pid_t>& spared) {
  const ChildWaiter watch;
  while (has_children()) {
    // A process may have forked since the last look, so look again until nothing is left.
    const std::vector<pid_t> doomed = descendants_except(::getpid(), spared);
    for (const pid_t pid : doomed) ::kill(pid, SIGKILL);
    if (doomed.empty()) return;
    const auto reaped = std::ranges::count_if(
        doomed, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) == pid; });
    if (reaped == 0 && !watch.wait()) return;
  }
}

void kill_and_reap(pid_t child) noexcept {
  const ChildWaiter watch;
  ::kill(child, SIGKILL);
  while (::waitpid(child, nullptr, WNOHANG) == 0 && watch.wait()) {
  }
}

}  // namespace gpurun
