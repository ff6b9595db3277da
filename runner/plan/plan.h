#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runner/devices/host.h"
#include "runner/job/job.h"
#include "trainer/core/notice.h"
#include "trainer/model/blueprint.h"
#include "trainer/protocol/assignment.h"

namespace gpurun {

struct PlannedWorker {
  std::string host;
  std::string device;  ///< "cpu"
  std::string name;    ///< The device's.
  WorkerRole role;
  std::int64_t share = 0;  ///< Its rows of a full batch.
  std::int64_t planned_bytes = 0;
};

/// Where and how a blueprint is trained. `gpurun plan` prints the plan that a run executes.
struct Plan {
  std::vector<PlannedWorker> workers;  ///< By rank.
  std::string reason;                  ///< Why these devices, in one line.
  bool oversubscribed = false;
  std::vector<Notice> fallbacks;  ///< Each step down from the best devices.
  std::vector<Notice> notices;    ///< The blueprint's, and the plan's own.
  std::vector<Notice> warnings;   ///< Likewise.

  [[nodiscard]] std::string_view communicator() const {
    return workers.size() > 1 ? "mpi" : "none";
  }
};

/// Throws an Error of `Fault::missing_resource` if the host cannot run the job.
[[nodiscard]] Plan make_plan(const Job& job, const Blueprint& blueprint, const Host& host);

[[nodiscard]] Assignment make_assignment(const Blueprint& blueprint, const Plan& plan);

}  // namespace gpurun
