#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/process_spec.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// The Slurm job that this process runs in.
struct SlurmAllocation {
  struct Node {
    std::string name;
    std::optional<int> cpus;
    std::optional<std::int64_t> memory;  ///< In bytes.
    /// Only where a step must ask for them: it would inherit a number for each task, or the job's.
    std::optional<int> gpus;
  };
  std::string job_id;
  std::vector<Node> nodes;
  std::string own_node;  ///< Empty outside the nodes, as under salloc on a login node.
  bool in_step = false;  ///< This process may see just one task's part of its node.
};

/// From Slurm's variables; nothing outside a job.
[[nodiscard]] std::optional<SlurmAllocation> current_allocation();

/// "n[08-10],gpu1" gives n08, n09, n10 and gpu1. Empty if the text is no such list.
[[nodiscard]] std::vector<std::string> expand_node_list(std::string_view text);
/// "8(x2),4" gives 8, 8 and 4.
[[nodiscard]] std::vector<int> expand_counts(std::string_view text);
/// The GPUs on each node, from the output of `scontrol show job --details`.
[[nodiscard]] std::map<std::string, int> gpus_by_node(std::string_view details);

// Steps within the allocation. They overlap, since agents and workers share each node.

/// Runs `words` as one task that has the node's `cpus` and its GPUs, or `gpus`, with its standard
/// input and output passed through as they are.
[[nodiscard]] ProcessSpec srun_on(const std::string& srun, const std::string& node,
                                  std::optional<int> cpus, std::optional<int> gpus,
                                  const std::vector<std::string>& words);

/// Runs `words` for each of the hosts' ranks, wired up by PMIx.
[[nodiscard]] ProcessSpec srun_ranks(const std::string& srun, const std::vector<PlannedHost>& hosts,
                                     const std::vector<std::string>& words);

/// Whether that `SLURM_STEP_ID` is a task's. A batch script's and salloc's shell may have one too.
[[nodiscard]] bool is_step_of_srun(std::string_view id);

/// Whether steps can share GPUs and memory, as they can from Slurm 22.05 on. It asks srun.
[[nodiscard]] bool srun_steps_overlap(const std::string& srun);
/// Asks srun, under a deadline.
[[nodiscard]] bool srun_has_pmix(const std::string& srun);

}  // namespace gpurun
