#include "runner/launch/program_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "runner/job/command_words.h"
#include "runner/launch/environment.h"
#include "runner/launch/nccl_settings.h"
#include "trainer/core/subnet.h"

namespace gpurun {
namespace {

using Variables = std::vector<Variable>;
using std::to_string;

// Each is the start of a name.
constexpr std::array kTravelling = {"NCCL_",  "GLOO_",       "TORCH_",       "PYTORCH_",
                                    "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS"};

Variables travelling_variables(const Job& job, const EnvironmentMap& inherited) {
  std::set<std::string> named;
  for (const std::string& word : job.command.words) {
    static_cast<void>(
        expand_word(word, [&](const std::string& name) { return *named.insert(name).first; }));
  }
  Variables variables;
  for (const auto& entry : inherited) {
    const auto starts_it = [&](const char* start) { return entry.first.starts_with(start); };
    if (named.contains(entry.first) || std::ranges::any_of(kTravelling, starts_it)) {
      variables.push_back({.name = entry.first, .value = entry.second, .yields = true});
    }
  }
  return variables;
}

/// What the job's `env` may override.
void add_defaults(const Job& job, std::optional<int> threads, const std::string& interface,
                  Variables& variables) {
  const auto suggest = [&](const char* name, const std::string& value) {
    variables.push_back({.name = name, .value = value, .yields = true});
  };
  suggest("PYTHONUNBUFFERED", "1");
  suggest("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (threads) {
    variables.push_back({.name = "OMP_NUM_THREADS",
                         .value = to_string(*threads),
                         .yields = !job.resources.threads});
  }
  // Otherwise Gloo goes by the host's name, and NCCL may choose a container's bridge.
  if (!interface.empty()) {
    suggest("GLOO_SOCKET_IFNAME", interface);
    suggest("NCCL_SOCKET_IFNAME", "=" + interface);
  }
}

Variables group_variables(const Job& job, const ProgramPlan& plan, std::size_t host,
                          const ProgramSetting& setting) {
  const Seat& seat = setting.seat;
  return {{"WORLD_SIZE", to_string(seat.workers)},
          {"LOCAL_WORLD_SIZE", to_string(plan.hosts[host].workers)},
          {"GROUP_RANK", to_string(seat.first_node + static_cast<int>(host))},
          {"GROUP_WORLD_SIZE", to_string(seat.nodes)},
          {"ROLE_NAME", setting.role},
          {"ROLE_WORLD_SIZE", to_string(seat.workers)},
          {"MASTER_ADDR", seat.address},
          {"MASTER_PORT", to_string(seat.port)},
          {"TORCHELASTIC_RUN_ID", setting.run_id},
          {"TORCHELASTIC_RESTART_COUNT", to_string(setting.restarts)},
          {"TORCHELASTIC_MAX_RESTARTS", to_string(job.recovery.restarts)},
          // With True, every rank would wait for a store that nobody serves.
          {"TORCHELASTIC_USE_AGENT_STORE", "False"},
          {"TORCHELASTIC_SIGNALS_TO_HANDLE", "SIGTERM,SIGINT,SIGHUP,SIGQUIT"},
          {"GPURUN_RUN_DIR", setting.run.string()},
          {"GPURUN_DEVICE", plan.workers.front().device},
          {"PWD", job.command.workdir.string()}};
}

}  // namespace

Seat sole_seat(const Plan& plan) {
  return {.nodes = static_cast<int>(plan.hosts.size()),
          .workers = static_cast<int>(plan.workers.size()),
          .address = plan.hosts.size() == 1 ? "127.0.0.1"
                                            : format_address(plan.hosts.front().interface.address)};
}

ProgramLaunch program_launch(const Job& job, const ProgramPlan& plan, std::size_t host, bool by_ssh,
                             const ProgramSetting& setting) {
  const PlannedHost& planned = plan.hosts.at(host);
  const ProgramHost& devices = plan.devices.at(host);
  ProgramLaunch launch{.workdir = job.command.workdir, .logs = setting.run / "logs"};
  Variables shared;
  if (by_ssh) {
    shared = travelling_variables(job, setting.inherited);
    const auto path = setting.inherited.find("PATH");
    if (path != setting.inherited.end()) launch.search_path = path->second;
  }
  add_defaults(job, setting.one_thread_each && planned.workers > 1 ? 1 : devices.threads,
               plan.hosts.size() > 1 ? planned.interface.name : setting.seat.interface, shared);
  std::ranges::move(nccl_switches(devices.rung), std::back_inserter(shared));
  for (const auto& [name, value] : job.env) shared.push_back({name, value});
  if (devices.mask) shared.push_back({"CUDA_VISIBLE_DEVICES", *devices.mask});
  std::ranges::move(group_variables(job, plan, host, setting), std::back_inserter(shared));

  for (int local = 0; local < planned.workers; ++local) {
    const int rank = setting.seat.first_rank + planned.first_rank + local;
    Command& worker = launch.workers.emplace_back(
        Command{.words = job.command.words, .environment = shared, .rank = rank});
    worker.environment.insert(worker.environment.end(),
                              {{"RANK", to_string(rank)},
                               {"ROLE_RANK", to_string(rank)},
                               {"LOCAL_RANK", to_string(local)},
                               {"TORCHELASTIC_ERROR_FILE",
                                (launch.logs / fmt::format("rank-{}.error.json", rank)).string()}});
  }
  return launch;
}

}  // namespace gpurun
