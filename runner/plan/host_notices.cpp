#include "runner/plan/host_notices.h"

#include <algorithm>

namespace gpurun {

void HostNotices::add(const std::string& host, const Notice& notice) {
  auto entry = std::ranges::find(entries_, notice, &Entry::notice);
  if (entry == entries_.end()) entry = entries_.insert(entry, Entry{.notice = notice});
  if (std::ranges::count(entry->hosts, host) == 0) entry->hosts.push_back(host);
}

void HostNotices::add(const std::string& host, const std::vector<Notice>& notices) {
  for (const Notice& notice : notices) add(host, notice);
}

void HostNotices::append_to(std::vector<Notice>& notices) const {
  for (const Entry& entry : entries_) {
    notices.push_back(entry.notice);
    if (names_hosts_) notices.back().message.insert(0, list_hosts(entry.hosts) + ": ");
  }
}

std::string list_hosts(const std::vector<std::string>& hosts) {
  constexpr std::size_t kMost = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(hosts.size(), kMost); ++i) {
    text += (i > 0 ? ", " : "") + hosts[i];
  }
  if (hosts.size() > kMost) text += " and " + std::to_string(hosts.size() - kMost) + " more";
  return text;
}

}  // namespace gpurun
