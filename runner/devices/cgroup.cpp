#include "runner/devices/cgroup.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

bool lists(std::string_view list, std::string_view name) {
  const std::vector<std::string_view> names = split(list, ',');
  return std::ranges::find(names, name) != names.end();
}

/// mountinfo writes a blank or a backslash as a backslash and three octal digits.
std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      plain += static_cast<char>((text[i + 1] - '0') * 64 + (text[i + 2] - '0') * 8 +
                                 (text[i + 3] - '0'));
      i += 3;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

struct Membership {
  bool version1 = false;
  fs::path group;
};

/// Lines are "id:controllers:group". A hybrid system has a version 2 line, without controllers,
/// also for what version 1 controls.
Membership membership_of(std::string_view memberships, std::string_view controller) {
  Membership found;
  for (std::string_view line : split(memberships, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view group = line.substr(line.find(':') + 1);
    if (lists(controllers, controller)) return {.version1 = true, .group = group};
    if (controllers.empty()) found.group = group;
  }
  return found;
}

/// A container sees its group's path on the host, but has only a part of the tree mounted. A line
/// of mountinfo is "id parent device PART MOUNTPOINT options... - TYPE source OPTIONS".
std::vector<fs::path> find_groups(const fs::path& root, std::string_view mounts,
                                  std::string_view memberships, std::string_view controller) {
  const Membership membership = membership_of(memberships, controller);
  std::vector<fs::path> groups;
  for (const std::string_view line : split(mounts, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    const auto dash = std::ranges::find(words, "-");
    if (words.size() < 5 || words.end() - dash < 3) continue;
    if (membership.version1 ? dash[1] != "cgroup" || !lists(words.back(), controller)
                            : dash[1] != "cgroup2") {
      continue;
    }
    groups = {root / fs::path(unescape(words[4])).relative_path()};
    const fs::path below = membership.group.lexically_relative(unescape(words[3]));
    if (below.empty() || *below.begin() == "..") continue;  // A later mount may hold the group.
    for (const fs::path& name : below) {
      if (name != ".") groups.insert(groups.begin(), groups.front() / name);
    }
    break;
  }
  return groups;
}

std::optional<std::int64_t> number_in(const fs::path& file) {
  return leading_number(read_file_or_empty(file));
}

std::optional<double> quota_of(const fs::path& group) {
  const std::string both = read_file_or_empty(group / "cpu.max");  // "50000 100000", "max 100000"
  const auto quota = both.empty() ? number_in(group / "cpu.cfs_quota_us") : leading_number(both);
  const auto period = both.empty() ? number_in(group / "cpu.cfs_period_us")
                                   : leading_number(both.substr(both.find(' ') + 1));
  if (!quota || !period || *quota <= 0 || *period <= 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<std::int64_t> limit_of(const fs::path& group) {
  if (const auto limit = number_in(group / "memory.max")) return limit;
  // Version 1 writes "no limit" as a number near 2^63.
  const auto limit = number_in(group / "memory.limit_in_bytes");
  return limit && *limit < (std::int64_t{1} << 62) ? limit : std::nullopt;
}

std::optional<std::int64_t> headroom_of(const fs::path& group) {
  const auto limit = limit_of(group);
  if (!limit) return std::nullopt;
  const auto current = number_in(group / "memory.current");
  std::int64_t used = current ? *current : number_in(group / "memory.usage_in_bytes").value_or(0);
  // Cached files count as used, but the kernel drops them before it kills.
  const std::string statistics = read_file_or_empty(group / "memory.stat");
  for (const std::string key : {"active_file", "inactive_file"}) {
    used -= number_after(statistics, current ? key : "total_" + key).value_or(0);
  }
  return *limit - std::clamp<std::int64_t>(used, 0, std::max<std::int64_t>(*limit, 0));
}

template <typename T>
std::optional<T> tightest(const std::vector<fs::path>& groups,
                          std::optional<T> (*figure_of)(const fs::path&)) {
  std::optional<T> least;
  for (const fs::path& group : groups) {
    const std::optional<T> figure = figure_of(group);
    if (figure && (!least || *figure < *least)) least = figure;
  }
  return least;
}

}  // namespace

Cgroup::Cgroup(fs::path root) : root_(std::move(root)) {
  const std::string mounts = read_file_or_empty(root_ / "proc/self/mountinfo");
  const std::string memberships = read_file_or_empty(root_ / "proc/self/cgroup");
  cpu_groups_ = find_groups(root_, mounts, memberships, "cpu");
  memory_groups_ = find_groups(root_, mounts, memberships, "memory");
}

std::optional<double> Cgroup::cpu_quota() const { return tightest(cpu_groups_, quota_of); }

std::optional<std::int64_t> Cgroup::memory_limit() const {
  return tightest(memory_groups_, limit_of);
}

std::optional<std::int64_t> Cgroup::available_bytes() const {
  return tightest(memory_groups_, headroom_of);
}

std::int64_t Cgroup::memory_kills() const {
  for (const fs::path& group : memory_groups_) {
    for (const char* file : {"memory.events", "memory.oom_control"}) {
      if (const auto kills = number_after(read_file_or_empty(group / file), "oom_kill"))
        return *kills;
    }
  }
  return number_after(read_file_or_empty(root_ / "proc/vmstat"), "oom_kill").value_or(0);
}

}  // namespace gpurun
