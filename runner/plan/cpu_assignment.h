#pragma once

#include <vector>

#include "common/core/notice.h"
#include "runner/devices/host.h"
#include "runner/job/job.h"

namespace gpurun {

/// How a host's CPUs are divided among its workers.
struct CpuAssignment {
  int workers = 1;
  int threads = 1;                         ///< Of each worker.
  std::vector<std::vector<int>> bindings;  ///< By worker; an empty one leaves it unbound.
  bool oversubscribed = false;             ///< There are more workers than CPUs to run them.
  std::vector<Notice> notices;
};

/// Within the affinity mask and the quota.
[[nodiscard]] int usable_cpus(const Host& host);

/// Threads in all never exceed the affinity mask or the quota, unless the workers alone do.
[[nodiscard]] CpuAssignment divide_cpus(const ResourcesSpec& resources, const Host& host);

}  // namespace gpurun
