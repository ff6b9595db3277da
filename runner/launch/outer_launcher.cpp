#include "runner/launch/outer_launcher.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <span>

#include "runner/devices/system_file.h"
#include "runner/launch/process_tree.h"
#include "runner/launch/slurm.h"

namespace gpurun {
namespace {

using namespace std::string_view_literals;

struct Launcher {
  std::string_view name;
  std::string_view sign;  ///< A variable that only this launcher's tasks have.
  std::string_view rank;
  std::string_view size;
  std::string_view size_here;
};

// mpirun comes first: within an allocation its ranks also have Slurm's variables, which are then
// not theirs. A batch script has all of those but a step of srun's.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"mpiexec", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"srun", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""},
});

// Each is the start of a name.
constexpr std::array kOfTheLaunch = {
    "OMPI_"sv,          "PRTE_"sv,          "PMIX_"sv,        "PMI_"sv,           "MPI_LOCAL"sv,
    "SLURM_STEP"sv,     "SLURM_SRUN_"sv,    "SLURM_PMI"sv,    "SLURM_MPI_TYPE"sv, "SLURM_PTY_"sv,
    "SLURM_CPU_BIND"sv, "SLURM_MEM_BIND"sv, "SLURM_LAUNCH"sv, "SLURMD_TRES_"sv};
// The user's own tuning, and the sign that this process may see only a part of its node.
constexpr std::array kKept = {"OMPI_MCA_btl"sv, "OMPI_MCA_pml"sv,  "OMPI_MCA_coll"sv,
                              "OMPI_MCA_oob"sv, "OMPI_MCA_mca_"sv, "PMIX_MCA_"sv,
                              "PMIX_INSTALL"sv, "SLURM_STEP_ID"sv};

bool starts_with_any(std::string_view name, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return name.starts_with(start); });
}

std::string_view text_of(const EnvironmentMap& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? ""sv : found->second;
}

int number_of(const EnvironmentMap& environment, std::string_view name) {
  return static_cast<int>(leading_number(text_of(environment, name)).value_or(0));
}

std::string explain_gpus(const EnvironmentMap& environment) {
  const std::string_view mask = text_of(environment, "CUDA_VISIBLE_DEVICES");
  const auto visible = std::ranges::count(mask, ',') + 1;
  const bool per_task =
      environment.contains("SLURM_GPUS_PER_TASK") ||
      text_of(environment, "SLURM_TRES_PER_TASK").find("gpu") != std::string_view::npos;
  if (!per_task && (mask.empty() || visible >= number_of(environment, "SLURM_GPUS_ON_NODE"))) {
    return "";
  }
  return "Slurm shows each task only its own GPUs, as --gpus-per-task asks. gpurun's workers run "
         "in steps of their own, which see all of the job's GPUs on each node; --gpus-per-node "
         "asks for the same more simply.\n";
}

std::string explain(const Launcher& launcher, const EnvironmentMap& environment) {
  const int size = number_of(environment, launcher.size);
  if (size < 2) return "";
  std::string text = fmt::format(
      "{0} started {1} copies of gpurun, which starts its own workers and needs no {0}. They make "
      "one job: this copy supervises, and the others step aside.\n",
      launcher.name, size);
  if (launcher.name == "srun") return text + explain_gpus(environment);
  text += fmt::format("`resources.workers` sets the number of workers, not {}.\n", launcher.name);
  if (number_of(environment, launcher.size_here) < size && !environment.contains("SLURM_JOB_ID")) {
    text += fmt::format(
        "{}'s other hosts are not used: the job runs on `resources.hosts`, or without that on "
        "this host alone.\n",
        launcher.name);
  }
  return text;
}

/// The nearest ancestor without `variable`: a shell may stand between the launcher and its task.
std::optional<pid_t> launcher_process(const std::string& variable) {
  for (pid_t pid = ::getppid(); pid > 0; pid = parent_of(pid)) {
    if (!was_started_with(pid, variable + '=')) return pid;
  }
  return std::nullopt;
}

}  // namespace

OuterLauncher find_outer_launcher(const EnvironmentMap& environment) {
  const auto* launcher = std::ranges::find_if(
      kLaunchers, [&](const Launcher& each) { return environment.contains(each.sign); });
  if (launcher == kLaunchers.end()) return {};
  if (launcher->name == "srun" && !is_step_of_srun(text_of(environment, launcher->sign))) return {};
  // A rank without a size is a stray variable, and no reason to leave a job undone.
  if (const int rank = number_of(environment, launcher->rank);
      rank > 0 && rank < number_of(environment, launcher->size)) {
    return {.steps_aside = true,
            .message = fmt::format("{}'s task {} steps aside: task 0 runs the job.\n",
                                   launcher->name, rank)};
  }
  OuterLauncher outer{.message = explain(*launcher, environment)};
  // What srun binds a task to may be all that Slurm allows it.
  if (launcher->name != "srun") outer.bound_with = launcher->sign;
  for (const auto& [name, value] : environment) {
    if (starts_with_any(name, kOfTheLaunch) && !starts_with_any(name, kKept)) {
      outer.shed.push_back(name);
    }
  }
  return outer;
}

void leave_launcher(const OuterLauncher& outer) {
  for (const std::string& name : outer.shed) ::unsetenv(name.c_str());
  if (outer.bound_with.empty()) return;
  // The launcher's own mask still has the user's `taskset`, which its binding ignores.
  std::array<cpu_set_t, 8> mask{};
  const std::optional<pid_t> launcher = launcher_process(outer.bound_with);
  if (launcher && ::sched_getaffinity(*launcher, sizeof(mask), mask.data()) == 0) {
    ::sched_setaffinity(0, sizeof(mask), mask.data());
  }
}

}  // namespace gpurun
