#include "runner/launch/slurm.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "runner/devices/host.h"
#include "runner/devices/system_file.h"
#include "runner/launch/child.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostNodes = 1 << 16;

/// What stands between a pair of brackets: "08-10,12". A range keeps its first number's width.
std::vector<std::string> expand_ranges(std::string_view text) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(text, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = leading_number(range);
    const auto last =
        dash == std::string_view::npos ? first : leading_number(range.substr(dash + 1));
    if (!first || !last || *last - *first > kMostNodes) return {};
    for (std::int64_t number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, std::min(dash, range.size())));
    }
  }
  return numbers;
}

std::optional<std::int64_t> memory_of(std::optional<int> cpus) {
  std::int64_t mib = leading_number(own_variable("SLURM_MEM_PER_NODE")).value_or(0);
  if (mib == 0)
    mib = leading_number(own_variable("SLURM_MEM_PER_CPU")).value_or(0) * cpus.value_or(0);
  return mib > 0 ? std::optional(mib << 20) : std::nullopt;
}

/// "gpu:a100:2(IDX:0,2),gpu:1(IDX:3),nic:1" has three.
int count_gpus(std::string_view resources) {
  std::int64_t count = 0;
  for (std::string_view item : split(resources, ',')) {
    item = item.substr(0, item.find('('));
    if (!item.starts_with("gpu:")) continue;
    count += leading_number(item.substr(item.rfind(':') + 1)).value_or(0);
  }
  return static_cast<int>(count);
}

/// No variable tells of other nodes' GPUs, so this asks the controller, where it has to.
void add_gpus(SlurmAllocation& allocation) {
  const auto is_set = [](const char* name) { return !own_variable(name).empty(); };
  if (!is_set("SLURM_GPUS") && !is_set("SLURM_GPUS_PER_TASK") && !is_set("SLURM_GPUS_PER_SOCKET") &&
      !is_set("SLURM_NTASKS_PER_GPU") &&
      own_variable("SLURM_TRES_PER_TASK").find("gpu") == std::string_view::npos) {
    return;
  }
  const std::map<std::string, int> gpus = gpus_by_node(
      run_and_capture({.words = {"scontrol", "show", "job", "--details", allocation.job_id}},
                      std::chrono::seconds(10))
          .output);
  for (SlurmAllocation::Node& node : allocation.nodes) {
    if (const auto found = gpus.find(node.name); found != gpus.end()) node.gpus = found->second;
  }
}

ProcessSpec step(const std::string& srun, const std::vector<std::string>& options,
                 const std::vector<std::string>& words) {
  // srun reads these as options. They describe the user's own tasks, and would leave a step with a
  // task's part of its node, or change its output.
  ProcessSpec command{
      .words = {srun, "--overlap", "--overcommit", "--cpu-bind=none", "--export=ALL",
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

std::map<std::string, int> gpus_by_node(std::string_view details) {
  std::map<std::string, int> gpus;
  for (const std::string_view line : split(details, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.empty() || !words.front().starts_with("Nodes=")) continue;
    const auto value = [](std::string_view word) { return word.substr(word.find('=') + 1); };
    for (const std::string& node : expand_node_list(value(words.front()))) {
      gpus.emplace(node, words.back().starts_with("GRES=") ? count_gpus(value(words.back())) : 0);
    }
  }
  return gpus;
}

std::vector<std::string> expand_node_list(std::string_view text) {
  std::vector<std::string> names;
  std::vector<std::string> stems = {""};
  while (true) {
    const std::size_t mark = text.find_first_of("[,");
    for (std::string& stem : stems) stem += text.substr(0, mark);
    if (mark == std::string_view::npos || text[mark] == ',') {
      if (stems.front().empty()) return {};
      names.insert(names.end(), stems.begin(), stems.end());
      if (mark == std::string_view::npos) return names;
      stems = {""};
      text.remove_prefix(mark + 1);
      continue;
    }
    const std::size_t close = text.find(']', mark);
    if (close == std::string_view::npos) return {};
    const std::vector<std::string> numbers = expand_ranges(text.substr(mark + 1, close - mark - 1));
    if (numbers.empty() || std::ssize(stems) * std::ssize(numbers) > kMostNodes) return {};
    std::vector<std::string> longer;
    for (const std::string& stem : stems) {
      for (const std::string& number : numbers) longer.push_back(stem + number);
    }
    stems = std::move(longer);
    text.remove_prefix(close + 1);
  }
}

std::vector<int> expand_counts(std::string_view text) {
  std::vector<int> counts;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t times = item.find("(x");
    const std::int64_t repeats =
        times == std::string_view::npos ? 1 : leading_number(item.substr(times + 2)).value_or(1);
    counts.insert(counts.end(),
                  static_cast<std::size_t>(std::clamp<std::int64_t>(repeats, 0, kMostNodes)),
                  static_cast<int>(leading_number(item).value_or(0)));
  }
  return counts;
}

std::optional<SlurmAllocation> current_allocation() {
  const std::string_view list = own_variable("SLURM_JOB_NODELIST");
  SlurmAllocation allocation{.job_id = std::string(own_variable("SLURM_JOB_ID"))};
  if (allocation.job_id.empty() || list.empty()) return std::nullopt;
  const std::vector<int> cpus = expand_counts(own_variable("SLURM_JOB_CPUS_PER_NODE"));
  const std::string host = host_name();
  const std::string_view given = own_variable("SLURMD_NODENAME");
  for (std::string& name : expand_node_list(list)) {
    if (given.empty() ? name == host || name == host.substr(0, host.find('.')) : name == given) {
      allocation.own_node = name;
    }
    SlurmAllocation::Node node{.name = std::move(name)};
    if (const std::size_t i = allocation.nodes.size(); i < cpus.size() && cpus[i] > 0) {
      node.cpus = cpus[i];
    }
    node.memory = memory_of(node.cpus);
    allocation.nodes.push_back(std::move(node));
  }
  if (allocation.nodes.empty()) {
    throw Error({Fault::missing_resource, "SLURM_JOB_NODELIST",
                 fmt::format("'{}' is no list of nodes", list),
                 "leave Slurm's variables as it sets them"});
  }
  // salloc's own shell, even on an allocated node, has not been given the job's GPUs.
  allocation.in_step = given.empty() || is_step_of_srun(own_variable("SLURM_STEP_ID"));
  add_gpus(allocation);
  return allocation;
}

ProcessSpec srun_on(const std::string& srun, const std::string& node, std::optional<int> cpus,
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

ProcessSpec srun_ranks(const std::string& srun, const std::vector<PlannedHost>& hosts,
                       const std::vector<std::string>& words) {
  // Any other distribution numbers the ranks by Slurm's own order of the nodes, which from 26.05 on
  // is that of the network's topology. This one numbers them as they are listed.
  std::string nodes;
  for (const PlannedHost& host : hosts) {
    for (int i = 0; i < host.workers; ++i) nodes += (nodes.empty() ? "" : ",") + host.name;
  }
  ProcessSpec command = step(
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
  const std::string text =
      run_and_capture({.words = {srun, "--version"}}, std::chrono::seconds(10)).output;
  return leading_number(text.substr(text.rfind(' ') + 1)).value_or(kFirstYear) >= kFirstYear;
}

bool srun_has_pmix(const std::string& srun) {
  // Older releases write the list to standard error.
  const CapturedOutput answer =
      run_and_capture({.words = {srun, "--mpi=list"}}, std::chrono::seconds(10));
  return (answer.output + answer.errors).find("pmix") != std::string::npos;
}

}  // namespace gpurun
