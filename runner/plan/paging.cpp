#include "runner/plan/paging.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "runner/plan/host_notices.h"

namespace gpurun {

void check_paging(const Dataset& dataset, const Hardware& hardware, Plan& plan) {
  const std::int64_t bytes = std::ssize(dataset.train.inputs) + std::ssize(dataset.train.targets);
  HostNotices notices(hardware.names_hosts);
  for (const HostHardware& offered : hardware.hosts) {
    std::int64_t room = offered.host.available_bytes;
    bool rereads = false;
    for (const PlannedWorker& worker : plan.workers) {
      if (worker.host != offered.host.name) continue;
      if (!worker.gpu) room -= worker.planned_bytes;
      rereads |= !worker.role.gpu || !worker.role.gpu->resident;
    }
    if (!rereads || bytes <= room) continue;
    notices.add(
        offered.host.name,
        Notice{"data_paged",
               fmt::format("the training rows take {}, which is more than the memory that "
                           "is left, so they are read from disk in every epoch",
                           format_bytes(bytes)),
               "allow more memory, or set XDG_CACHE_HOME to a folder on a fast local disk"});
  }
  notices.append_to(plan.notices);
}

}  // namespace gpurun
