#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/core/notice.h"
#include "runner/devices/gpu_survey.h"
#include "runner/devices/host.h"

namespace gpurun {

/// The ways for GPUs to add up their gradients, from the fastest. All but the last are NCCL;
/// that one goes through host memory, and between hosts by MPI.
enum class AllReduceMode { nccl, no_peer_to_peer, no_shared_memory, mpi };

struct HostHardware {
  Host host;  ///< Its name is unique among `Hardware::hosts`.
  GpuSurvey survey;
};

/// A limit on what a plan takes of the hardware, because less can be faster.
struct DeviceLimit {
  bool cpu = false;
  bool one_host = false;
  bool one_gpu = false;
};

/// The speeds of some workers, named by `worker_ids_of`.
struct Speeds {
  std::vector<std::string> workers;
  std::vector<double> values;
};

/// All that a plan is made from: what the hosts have, less what earlier attempts have ruled out.
struct Hardware {
  std::vector<HostHardware> hosts;  ///< At least one.
  bool names_hosts = false;         ///< The job is for more than this host, so messages say which.
  std::vector<Notice> losses;       ///< The hosts, and the ways to join them, that are given up.
  std::vector<Notice> notices;      ///< About the choice of hosts.
  bool srun = false;                ///< Whether srun can start the workers of several hosts.
  std::size_t failed_networks = 0;  ///< Of those that `find_networks` lists.

  AllReduceMode all_reduce = AllReduceMode::nccl;  ///< The best that is left to try.
  std::vector<Notice> all_reduce_fallbacks;        ///< Why the better modes are not.
  bool graphs = true;                              ///< False under `GPURUN_CUDA_GRAPHS=0`.
  bool share_over_nccl = false;                    ///< `GPURUN_SHARE_GPUS=nccl`

  DeviceLimit device_limit;
  Speeds speeds;  ///< A plan for any other workers divides the batch evenly.

  /// For a plan with that many workers: `speeds`, or all ones.
  [[nodiscard]] std::vector<double> speeds_for(std::size_t workers) const {
    return speeds.values.size() == workers ? speeds.values : std::vector<double>(workers, 1.0);
  }
  /// As it will be when other runs and programs have ended.
  [[nodiscard]] Hardware when_idle() const {
    Hardware idle = *this;
    for (HostHardware& one : idle.hosts) std::ranges::for_each(one.survey.gpus, &Gpu::assume_idle);
    return idle;
  }
  /// The survey of one of `hosts`.
  [[nodiscard]] GpuSurvey& survey_of(const std::string& name) {
    const auto found =
        std::ranges::find_if(hosts, [&](const HostHardware& one) { return one.host.name == name; });
    ensure(found != hosts.end(), "a planned host was offered");
    return found->survey;
  }
};

}  // namespace gpurun
