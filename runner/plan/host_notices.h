#pragma once

#include <string>
#include <vector>

#include "trainer/core/notice.h"

namespace gpurun {

/// Gathers what there is to say of each host, so that what holds for many is said once.
class HostNotices {
 public:
  explicit HostNotices(bool names_hosts) : names_hosts_(names_hosts) {}

  void add(const std::string& host, const Notice& notice);
  void add(const std::string& host, const std::vector<Notice>& notices);
  /// Appends each, its message led by its hosts: "n1, n2: no driver is installed".
  void append_to(std::vector<Notice>& notices) const;

 private:
  struct Entry {
    Notice notice;
    std::vector<std::string> hosts;
  };
  bool names_hosts_;
  std::vector<Entry> entries_;
};

/// "n1, n2, n3 and 61 more"
[[nodiscard]] std::string list_hosts(const std::vector<std::string>& hosts);

}  // namespace gpurun
