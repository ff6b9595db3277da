#pragma once

#include <string>
#include <vector>

#include "common/core/notice.h"

namespace gpurun {

/// Gathers what there is to say of each host, so that what holds for many is said once.
class HostNotices {
 public:
  explicit HostNotices(bool names_hosts) : names_hosts_(names_hosts) {}

  void add(const std::string& host, const Notice& notice);
  void add(const std::string& host, const std::vector<Notice>& notices);
  /// Each with its message led by its hosts: "n1, n2: no driver is installed".
  [[nodiscard]] std::vector<Notice> all() const;
  void append_to(std::vector<Notice>& notices) const;

 private:
  struct Entry {
    Notice notice;
    std::vector<std::string> hosts;
  };
  bool names_hosts_;
  std::vector<Entry> entries_;
};

}  // namespace gpurun
