#include "runner/launch/command_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/core/subnet.h"
#include "runner/devices/system_file.h"
#include "runner/job/command_words.h"
#include "runner/launch/nccl_settings.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

using Variables = std::vector<EnvVariable>;
using std::to_string;

constexpr const char* kMask = "CUDA_VISIBLE_DEVICES";
// Each is the start of a name.
constexpr std::array kTravelling = {"NCCL_",  "GLOO_",       "TORCH_",       "PYTORCH_",
                                    "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS"};

/// Those that the command's words use.
std::set<std::string> named_variables(const Job& job) {
  std::set<std::string> named;
  for (const std::string& word : job.command.words) {
    static_cast<void>(
        expand_word(word, [&](const std::string& name) { return *named.insert(name).first; }));
  }
  return named;
}

Variables travelling_variables(const Job& job, const EnvironmentMap& inherited) {
  const std::set<std::string> named = named_variables(job);
  Variables variables;
  for (const auto& entry : inherited) {
    const auto starts_it = [&](const char* start) { return entry.first.starts_with(start); };
    if (named.contains(entry.first) || std::ranges::any_of(kTravelling, starts_it)) {
      variables.push_back({.name = entry.first, .value = entry.second, .is_default = true});
    }
  }
  return variables;
}

/// Whether the job asks for no ranks: one process, which may start workers of its own. A job for
/// several hosts keeps its ranks when only one of them is left.
bool is_unranked(const Job& job, const Plan& plan) {
  const ResourcesSpec& resources = job.resources;
  return !resources.workers && !resources.per_gpu && plan.hosts.size() == 1 &&
         (!plan.names_hosts || resources.hosts.size() == 1);
}

/// What the job's `env` may override.
void add_defaults(const Job& job, std::optional<int> threads, const std::string& interface,
                  bool ranked, Variables& variables) {
  const auto suggest = [&](const char* name, const std::string& value) {
    variables.push_back({.name = name, .value = value, .is_default = true});
  };
  suggest("PYTHONUNBUFFERED", "1");
  if (ranked) suggest("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (threads) {
    variables.push_back({.name = "OMP_NUM_THREADS",
                         .value = to_string(*threads),
                         .is_default = !job.resources.threads});
  }
  if (const std::int64_t runs = job.resources.runs_per_gpu; runs > 1) {
    suggest("GPURUN_GPU_FRACTION", fmt::format("{:.4f}", 1.0 / static_cast<double>(runs)));
    // JAX and TensorFlow would take most of the memory at once. Each run also has a context.
    suggest("XLA_PYTHON_CLIENT_MEM_FRACTION",
            fmt::format("{:.4f}", 0.8 / static_cast<double>(runs)));
    suggest("TF_FORCE_GPU_ALLOW_GROWTH", "true");
  }
  // Otherwise Gloo goes by the host's name, and NCCL may choose a container's bridge.
  if (!interface.empty()) {
    suggest("GLOO_SOCKET_IFNAME", interface);
    suggest("NCCL_SOCKET_IFNAME", "=" + interface);
  }
}

/// What every program gets. No framework takes any of them for the sign of a launcher.
Variables run_variables(const Job& job, const CommandPlan& plan, const CommandContext& context) {
  return {{"TORCHELASTIC_RESTART_COUNT", to_string(context.restarts)},
          {"TORCHELASTIC_MAX_RESTARTS", to_string(job.recovery.restarts)},
          {"GPURUN_RUN_DIR", context.run.string()},
          {"GPURUN_DEVICE", plan.workers.front().device},
          {"PWD", job.command.workdir.string()}};
}

/// The rest of torchrun's. Lightning, Transformers and others start no workers if they see these.
Variables rank_variables(const CommandPlan& plan, std::size_t host, int local, int rank,
                         const CommandContext& context) {
  const NodeRanks& ranks = context.ranks;
  const std::filesystem::path errors = context.run / fmt::format("logs/rank-{}.error.json", rank);
  return {{"RANK", to_string(rank)},
          {"WORLD_SIZE", to_string(ranks.workers)},
          {"LOCAL_RANK", to_string(context.virtual_local_rank ? 0 : local)},
          {"LOCAL_WORLD_SIZE", to_string(plan.hosts[host].workers)},
          {"GROUP_RANK", to_string(ranks.first_node + static_cast<int>(host))},
          {"GROUP_WORLD_SIZE", to_string(ranks.nodes)},
          {"ROLE_NAME", context.role},
          {"ROLE_RANK", to_string(rank)},
          {"ROLE_WORLD_SIZE", to_string(ranks.workers)},
          {"MASTER_ADDR", ranks.address},
          {"MASTER_PORT", to_string(ranks.port)},
          {"TORCHELASTIC_RUN_ID", context.run_id},
          {"TORCHELASTIC_ERROR_FILE", errors.string()},
          // With True, every rank would wait for a store that nobody serves.
          {"TORCHELASTIC_USE_AGENT_STORE", "False"},
          {"TORCHELASTIC_SIGNALS_TO_HANDLE", context.stop_signals}};
}

/// What a worker is shown under --virtual-local-rank: the one GPU that is its own.
std::string own_gpu(const CommandDevices& devices, std::size_t local,
                    const EnvironmentMap& inherited) {
  if (!devices.gpus.empty()) {
    const std::string& entry = devices.gpus[local % devices.gpus.size()].mask_entry;
    if (!entry.empty()) return entry;
  }
  if (devices.mask) return *devices.mask;
  // gpurun has found no GPU that it can name, but the program may.
  const auto mask = inherited.find(kMask);
  if (mask == inherited.end()) return to_string(local);
  const std::vector<std::string_view> entries = split(mask->second, ',');
  return entries.empty() ? "" : std::string(entries[local % entries.size()]);
}

Variables device_variables(const CommandDevices& devices, int local,
                           const CommandContext& context) {
  const std::optional<std::string> mask =
      context.virtual_local_rank
          ? own_gpu(devices, static_cast<std::size_t>(local), context.inherited)
          : devices.mask;
  if (!mask) return {};
  if (!devices.in_bus_order) return {{kMask, *mask}};
  return {{kMask, *mask}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}};
}

}  // namespace

NodeRanks ranks_of_whole_job(const Plan& plan) {
  return {.nodes = static_cast<int>(plan.hosts.size()),
          .workers = static_cast<int>(plan.workers.size()),
          .address = plan.hosts.size() == 1 ? "127.0.0.1"
                                            : format_address(plan.hosts.front().interface.address)};
}

CommandLaunch command_launch(const Job& job, const CommandPlan& plan, std::size_t host, bool by_ssh,
                             const CommandContext& context) {
  const PlannedHost& planned = plan.hosts.at(host);
  const CommandDevices& devices = plan.devices.at(host);
  CommandLaunch launch{.workdir = job.command.workdir,
                       .logs = context.run / "logs",
                       .snapshot = job.command.snapshot};
  Variables shared;
  if (by_ssh) {
    shared = travelling_variables(job, context.inherited);
    const auto path = context.inherited.find("PATH");
    if (path != context.inherited.end()) launch.search_path = path->second;
  }
  const bool ranked = !is_unranked(job, plan);
  add_defaults(job, context.one_thread_each && planned.workers > 1 ? 1 : devices.threads,
               plan.hosts.size() > 1 ? planned.interface.name : context.ranks.interface, ranked,
               shared);
  std::ranges::move(nccl_switches(devices.all_reduce), std::back_inserter(shared));
  for (const auto& [name, value] : job.env) shared.push_back({name, value});
  std::ranges::copy(context.store_variables, std::back_inserter(shared));
  std::ranges::move(run_variables(job, plan, context), std::back_inserter(shared));

  const std::set<std::string> named = named_variables(job);
  for (int local = 0; local < planned.workers; ++local) {
    const int rank = context.ranks.first_rank + planned.first_rank + local;
    ProcessSpec& worker = launch.workers.emplace_back(
        ProcessSpec{.words = job.command.words, .environment = shared, .rank = rank});
    std::ranges::move(device_variables(devices, local, context),
                      std::back_inserter(worker.environment));
    std::ranges::copy_if(
        rank_variables(plan, host, local, rank, context), std::back_inserter(worker.environment),
        [&](const EnvVariable& variable) { return ranked || named.contains(variable.name); });
    // The task that Slurm counts is gpurun. Lightning would wait for Slurm to start its workers.
    if (!ranked) worker.unset = {"SLURM_NTASKS"};
  }
  if (context.binding) {
    launch.cpus = bind_workers(*context.binding, devices.gpus, planned.workers, context.cpus);
  }
  return launch;
}

}  // namespace gpurun
