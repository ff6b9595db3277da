#include "runner/plan/host_notices.h"

#include <algorithm>

#include "common/text/lists.h"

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
    if (names_hosts_) notices.back().message.insert(0, list_names(entry.hosts) + ": ");
  }
}

std::vector<Notice> HostNotices::all() const {
  std::vector<Notice> notices;
  append_to(notices);
  return notices;
}

}  // namespace gpurun
