#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runner/job/job.h"
#include "runner/plan/hardware.h"

namespace gpurun {

/// Devices that run one trial at a time. Slots share a GPU only as `runs_per_gpu` says.
struct Slot {
  std::string host;
  std::vector<Gpu> gpus;  ///< None for a share of the cores.
  /// The host's others that the sweep may use, should another run have these.
  std::vector<Gpu> other_gpus;
  int threads = 1;    ///< For each worker.
  std::string label;  ///< "n1: GPU 2 (NVIDIA H100)"
};

struct SweepPlan {
  std::vector<Slot> slots;  ///< At least one; all of GPUs, or all of cores.
  std::string reason;       ///< Why the CPU, in one line.
  std::vector<Notice> fallbacks;
  std::vector<Notice> notices;
};

/// Divides the hardware among at most `trials` slots. On the CPU each needs `bytes_each` of memory.
/// Throws an Error of `Fault::missing_resource` if the job insists on GPUs that are not there.
[[nodiscard]] SweepPlan plan_slots(const Job& job, const Hardware& hardware, std::int64_t trials,
                                   std::int64_t bytes_each);

/// The slot's label, if a trial has got the GPUs of these UUIDs in place of the slot's own.
[[nodiscard]] std::string label_with(const Slot& slot, const std::vector<std::string>& uuids);

/// The slot's share of the cores, for a trial that no GPU takes.
[[nodiscard]] Slot without_gpus(Slot slot);

/// The arguments of `--set` that confine a trial of the job to the slot.
[[nodiscard]] std::vector<std::string> settings_for(const Job& job, const Slot& slot);

/// How `resources.gpus` names it. A GPU that is lost shifts the indices of those after it.
[[nodiscard]] inline std::string entry_for(const Gpu& gpu) {
  return gpu.has_uuid() ? gpu.uuid : std::to_string(gpu.index);
}

}  // namespace gpurun
