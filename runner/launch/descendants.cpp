#include "runner/launch/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>

#include "runner/devices/system_file.h"
#include "runner/launch/death_watch.h"
#include "trainer/core/error.h"

namespace gpurun {
namespace {

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto pid = leading_number(entry->path().filename().string());
    if (!pid) continue;
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string status = read_system_file(entry->path() / "stat");
    const std::size_t name_end = status.rfind(") ");
    if (name_end == std::string::npos || name_end + 3 > status.size()) continue;
    if (const auto parent = leading_number(std::string_view(status).substr(name_end + 3))) {
      children.emplace(static_cast<pid_t>(*parent), static_cast<pid_t>(*pid));
    }
  }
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

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("", "become a subreaper");
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  return has_children() || ancestor != ::getpid() ? descendants_except(ancestor, {})
                                                  : std::vector<pid_t>{};
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 0 && pid != ancestor) {
    const std::string status = read_system_file("/proc/" + std::to_string(pid) + "/status");
    pid = static_cast<pid_t>(number_after(status, "PPid:").value_or(0));
  }
  return pid == ancestor;
}

void signal_descendants(int signal) {
  for (const pid_t pid : descendants_of(::getpid())) ::kill(pid, signal);
}

void kill_descendants(const std::vector<pid_t>& spared) {
  const DeathWatch watch;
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
  const DeathWatch watch;
  ::kill(child, SIGKILL);
  while (::waitpid(child, nullptr, WNOHANG) == 0 && watch.wait()) {
  }
}

}  // namespace gpurun
