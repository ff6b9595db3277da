#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/notice.h"
#include "common/protocol/assignment.h"
#include "runner/devices/host.h"
#include "runner/job/job.h"
#include "runner/plan/hardware.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

struct PlannedWorker {
  std::string host;
  std::string device;  ///< "cpu" or "gpu"
  std::string name;    ///< The device's.
  WorkerRole role;
  std::int64_t share = 0;  ///< Its rows of a full batch.
  std::int64_t planned_bytes = 0;
  std::optional<Gpu> gpu;
};

/// A host that has workers. Their ranks follow one another.
struct PlannedHost {
  std::string name;
  int first_rank = 0;
  int workers = 0;
  int visible_gpus = 0;
  // These matter only if the plan has several hosts.
  std::filesystem::path mpirun;
  NetworkInterface interface;  ///< The one that leads to the others.
};

/// Each GPU after its host's name.
using GpusOnHosts = std::vector<std::pair<std::string, Gpu>>;

/// Where and how a job is trained. `gpurun plan` prints the plan that a run executes.
struct Plan {
  std::vector<PlannedWorker> workers;  ///< By rank; all on GPUs, or all on the CPU.
  std::vector<PlannedHost> hosts;
  std::int64_t training_rows = 0;
  bool names_hosts = false;        ///< As in `Hardware`.
  bool srun = false;               ///< It starts the workers, in place of mpirun.
  bool has_spare_network = false;  ///< There is another to try, should this one fail.
  std::string reason;              ///< Why the CPU, in one line.
  Precision precision = Precision::fp32;
  bool bf16_gradients = false;      ///< As they travel; never so for one worker.
  std::int64_t gradient_bytes = 0;  ///< Of a step, as they travel.
  MemorySavings savings;
  AllReduceMode all_reduce = AllReduceMode::mpi;
  GpuLibrary nccl;                ///< If it is used: the first host's.
  std::string driver;             ///< As in the first host's `GpuSurvey`.
  int driver_cuda = 0;            ///< Likewise.
  std::vector<Notice> fallbacks;  ///< Each step down from the best devices.
  std::vector<Notice> notices;    ///< The `TrainingSetup`'s, and the plan's own.
  std::vector<Notice> warnings;   ///< Likewise.

  [[nodiscard]] bool uses_nccl() const { return all_reduce != AllReduceMode::mpi; }
  [[nodiscard]] std::string_view communicator() const {
    if (workers.size() <= 1) return "none";
    if (uses_nccl()) return "nccl";
    return hosts.size() > 1 ? "mpi" : "shared_memory";
  }
  /// Each GPU once, in the order of the ranks; with a `host`, only its own.
  [[nodiscard]] std::vector<Gpu> gpus(std::string_view host = {}) const;
};

/// Throws an Error of `Fault::missing_resource` if the hosts cannot run the job.
[[nodiscard]] Plan make_plan(const Job& job, const TrainingSetup& setup, Hardware hardware);

/// `setup.experiment`, with what the plan has decided filled in.
[[nodiscard]] Experiment planned_experiment(const TrainingSetup& setup, const Plan& plan);

[[nodiscard]] Assignment make_assignment(const Job& job, const TrainingSetup& setup,
                                         const Plan& plan);

[[nodiscard]] const char* name_of(Precision precision);

}  // namespace gpurun
