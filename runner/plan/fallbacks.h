#pragma once

#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/plan/plan.h"

// What every kind of plan says, or refuses, when it takes less than the best devices.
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

/// For `Plan::reason`.
[[nodiscard]] std::string reason_for_cpu(const Job& job, const Hardware& hardware);

/// For `resources.device: gpu`: throws unless the plan is `on_gpus` without any `steps` down.
void refuse_gpu_fallback(const Job& job, const std::vector<Notice>& steps, bool on_gpus);

/// Puts the losses and notices of `hardware` before the plan's own fallbacks and notices.
void add_host_notices(const Hardware& hardware, Plan& plan);

[[nodiscard]] Notice host_without_gpu();

}  // namespace gpurun
