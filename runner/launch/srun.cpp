#include "runner/launch/srun.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/devices/system_file.h"
#include "runner/launch/capture.h"

namespace gpurun {
namespace {

Command step(const std::string& srun, const std::vector<std::string>& options,
             const std::vector<std::string>& words) {
  // srun reads these as options. They describe the user's own tasks, and would leave a step with a
  // task's part of its node, or change its output.
  Command command{.words = {srun, "--overlap", "--overcommit", "--cpu-bind=none", "--export=ALL",
                            "--kill-on-bad-exit=1", "--wait=0"},
                  .unset = {"SLURM_NTASKS*",        "SLURM_NPROCS",          "SLURM_NNODES",
                            "SLURM_TASKS_PER_NODE", "SLURM_CPUS_PER_TASK",   "SRUN_CPUS_PER_TASK",
                            "SLURM_CPUS_PER_GPU",   "SLURM_TRES_*",          "SLURM_GPUS",
                            "SLURM_GPUS_PER_TASK",  "SLURM_GPUS_PER_SOCKET", "SLURM_GPU_BIND",
                            "SLURM_CPU_BIND*",      "SLURM_MEM_BIND*",       "SLURM_HINT",
                            "SLURM_DISTRIBUTION",   "SLURM_HOSTFILE",        "SLURM_EXACT",
                            "SLURM_EXCLUSIVE",      "SLURM_LABELIO",         "SLURM_STD*",
                            "SLURM_MPI_TYPE"}};
  command.words.insert(command.words.end(), options.begin(), options.end());
  command.words.insert(command.words.end(), words.begin(), words.end());
  return command;
}

}  // namespace

Command srun_on(const std::string& srun, const std::string& node, std::optional<int> cpus,
                std::optional<int> gpus, const std::vector<std::string>& words) {
  // Otherwise Slurm holds output back until a line is complete.
  std::vector<std::string> options = {"--unbuffered",       "--mpi=none",
                                      "--nodes=1",          "--ntasks=1",
                                      "--nodelist=" + node, "--job-name=gpurun-agent"};
  // Since 22.05 a step does not inherit the job's count of CPUs.
  options.push_back(cpus ? fmt::format("--cpus-per-task={}", *cpus) : "--whole");
  if (gpus) options.push_back(*gpus > 0 ? fmt::format("--gpus={}", *gpus) : "--gres=none");
  return step(srun, options, words);
}

Command srun_ranks(const std::string& srun, const std::vector<PlannedHost>& hosts,
                   const std::vector<std::string>& words) {
  // Any other distribution numbers the ranks by Slurm's own order of the nodes, which from 26.05 on
  // is that of the network's topology. This one numbers them as they are listed.
  std::string nodes;
  for (const PlannedHost& host : hosts) {
    for (int i = 0; i < host.workers; ++i) nodes += (nodes.empty() ? "" : ",") + host.name;
  }
  Command command = step(
      srun,
      {"--mpi=pmix", "--whole", "--input=none", "--job-name=gpurun-trainer", "--nodelist=" + nodes,
       fmt::format("--ntasks={}", hosts.back().first_rank + hosts.back().workers),
       "--distribution=arbitrary"},
      words);
  // srun reads it as --nodes, which does not go with that distribution.
  command.unset.emplace_back("SLURM_JOB_NUM_NODES");
  return command;
}

bool is_step_of_srun(std::string_view id) {
  // The ids above it are Slurm's own. It prints them as unsigned, or from 26.05 on as negative.
  constexpr std::int64_t kLastNormal = 0xFFFFFFF0;
  const std::int64_t number = leading_number(id).value_or(-1);
  return number >= 0 && number <= kLastNormal;
}

bool srun_steps_overlap(const std::string& srun) {
  constexpr int kFirstYear = 22;
  // "slurm-wlm 22.05.8"
  const std::string text = ask({.words = {srun, "--version"}}, std::chrono::seconds(10)).output;
  return leading_number(text.substr(text.rfind(' ') + 1)).value_or(kFirstYear) >= kFirstYear;
}

bool srun_has_pmix(const std::string& srun) {
  // Older releases write the list to standard error.
  const Answer answer = ask({.words = {srun, "--mpi=list"}}, std::chrono::seconds(10));
  return (answer.output + answer.errors).find("pmix") != std::string::npos;
}

}  // namespace gpurun
