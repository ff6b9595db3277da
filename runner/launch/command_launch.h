#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/job/job.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/plan/command_plan.h"
#include "runner/plan/numa_binding.h"

namespace gpurun {

/// What one host's agent is to start of a job's `command`.
struct CommandLaunch {
  std::vector<ProcessSpec> workers;  ///< Their words are expanded, and their program sought, there.
  std::filesystem::path workdir;
  std::filesystem::path logs;      ///< In the run folder.
  std::string search_path;         ///< To go before the host's own PATH.
  std::optional<int> input;        ///< The agent's descriptor that is the workers' standard input.
  std::filesystem::path snapshot;  ///< Of the code; empty for none.
  SnapshotFiles snapshot_files;    ///< For a host that may not see that folder.
  std::vector<std::vector<int>> cpus;  ///< That each worker is bound to; empty if none is.
};

/// Where a plan's workers stand among all of the job's. There are others only if each node has
/// its own `gpurun launch`.
struct NodeRanks {
  int first_node = 0;
  int first_rank = 0;
  int nodes = 1;
  int workers = 1;
  std::string address;    ///< Of rank 0's host.
  int port = 0;           ///< That rank 0 is to listen on.
  std::string interface;  ///< That leads to the other `gpurun launch`es; else empty.
};

/// For a plan that is the whole job. It has no port yet.
[[nodiscard]] NodeRanks ranks_of_whole_job(const Plan& plan);

/// What the workers' commands depend on, beside the job and the plan.
struct CommandContext {
  NodeRanks ranks;
  std::filesystem::path run;
  std::string run_id;
  std::string role = "default";
  std::int64_t restarts = 0;  ///< So far.
  /// Several workers on a host get one thread each, as under torchrun, and so round as they did.
  bool one_thread_each = false;
  /// Each worker sees only its own GPU, and has the `LOCAL_RANK` 0.
  bool virtual_local_rank = false;
  std::string stop_signals = "SIGTERM,SIGINT,SIGHUP,SIGQUIT";  ///< As the workers are told them.
  std::vector<EnvVariable> store_variables;  ///< For the store, which rank 0 serves.
  std::optional<NumaBinding> binding;        ///< Only for a job on the supervisor's host alone.
  std::vector<CpuPlace> cpus;                ///< That host's, for the binding.
  EnvironmentMap inherited;                  ///< The supervisor's.
};

/// With torchrun's variables, unless the job asks for no ranks. A host reached `by_ssh` inherits
/// nothing, so it is given what decides which program runs and how it computes.
[[nodiscard]] CommandLaunch command_launch(const Job& job, const CommandPlan& plan,
                                           std::size_t host, bool by_ssh,
                                           const CommandContext& context);

}  // namespace gpurun
