#include "runner/submit/sbatch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/schema/node.h"
#include "runner/devices/host.h"
#include "runner/devices/system_file.h"
#include "runner/launch/child.h"
#include "runner/launch/process_spec.h"
#include "runner/submit/batch_script.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

struct SbatchError {
  std::string_view words;  ///< A part of the complaint, in lower case.
  Fault fault;
  std::string_view key;
  std::string_view remedy;
};

constexpr std::string_view kSeeNodes =
    "ask for no more than one partition has; `sinfo -o '%P %D %c %m %G %f'` lists its nodes, "
    "CPUs, memory, GPUs and features";

// The first that matches counts.
constexpr auto kSbatchErrors = std::to_array<SbatchError>({
    {"unable to contact", Fault::missing_resource, "slurm",
     "try again when `scontrol ping` finds the controller"},
    {"configuration source", Fault::missing_resource, "slurm",
     "submit from a login node of the cluster"},
    {"invalid account", Fault::invalid_job, "slurm.account",
     "set `slurm.account`; `sacctmgr show associations user=$USER` lists yours"},
    {"invalid partition", Fault::invalid_job, "slurm.partition",
     "set `slurm.partition` to one that `sinfo` lists"},
    {"no partition", Fault::invalid_job, "slurm.partition",
     "set `slurm.partition` to one that `sinfo` lists"},
    {"invalid qos", Fault::invalid_job, "slurm.qos",
     "`sacctmgr show associations user=$USER` lists the ones that you may use"},
    {"time limit", Fault::invalid_job, "slurm.time",
     "set `slurm.time` within the limit that `sinfo` shows; a run that needs longer is requeued"},
    {"invalid feature", Fault::invalid_job, "slurm.constraint",
     "`sinfo -o '%P %f'` lists the nodes' features"},
    {"trackable resource", Fault::missing_resource, "slurm.gpus_per_node", kSeeNodes},
    {"generic resource", Fault::missing_resource, "slurm.gpus_per_node", kSeeNodes},
    {"memory specification", Fault::missing_resource, "slurm.memory", kSeeNodes},
    {"cpu count", Fault::missing_resource, "slurm.cpus_per_node", kSeeNodes},
    {"node count", Fault::missing_resource, "slurm.nodes", kSeeNodes},
    {"node configuration", Fault::missing_resource, "slurm", kSeeNodes},
    {"more processors", Fault::missing_resource, "slurm", kSeeNodes},
    {"option", Fault::invalid_job, "slurm.options", "`man sbatch` lists its flags"},
});

/// Within an allocation, sbatch would pass that job's description on to the new one.
std::vector<std::string> own_job_variables() {
  const EnvironmentMap environment = own_environment();
  std::vector<std::string> names;
  if (!environment.contains("SLURM_JOB_ID")) return names;
  for (const auto& [name, value] : environment) {
    const bool of_site =
        name.starts_with("SLURM_CONF") || name == "SLURM_CLUSTERS" || name == "SLURM_JWT";
    if (name.starts_with("SLURM_") && !of_site) names.push_back(name);
  }
  return names;
}

}  // namespace

void require_sbatch() {
  if (find_program({"sbatch"})) return;
  throw Error({.fault = Fault::missing_resource,
               .cause = "there is no sbatch in PATH",
               .remedy = "submit from a login node of a Slurm cluster; --dry-run prints "
                         "the script, and `gpurun JOB` runs the job here"});
}

void check_setup(const Job& job) {
  if (job.slurm.setup.empty()) return;
  // The braces also catch an open here-document, and a backslash at the very end.
  std::string text = "{ :; ";
  for (const std::string& line : job.slurm.setup) text += line + "\n";
  const CapturedOutput answer =
      run_and_capture({.words = {"bash", "-n", "-O", "extglob"}}, 10s, text + "}\n");
  if (answer.code != 2) return;
  throw Error({Fault::invalid_job, job.experiment.places.of("slurm.setup"),
               "bash cannot read `slurm.setup`: " + answer.errors,
               "close every quote, bracket and block"});
}

Diagnosis explain_sbatch_error(const Job& job, std::string_view complaint) {
  const std::string lower = schema::lowercase(complaint);
  const auto* found = std::ranges::find_if(kSbatchErrors, [&](const SbatchError& refusal) {
    return lower.find(refusal.words) != std::string::npos;
  });
  const SbatchError refusal =
      found != kSbatchErrors.end()
          ? *found
          : SbatchError{"", Fault::invalid_job, "slurm",
                        "compare what --dry-run prints with the rules of your cluster"};
  std::string cause = "Slurm did not take the job, and nothing was queued:";
  for (const std::string_view line : split(complaint, '\n')) cause += fmt::format("\n  {}", line);
  return {refusal.fault, job.experiment.places.of(refusal.key), cause, std::string(refusal.remedy)};
}

SbatchResult sbatch(const Job& job, const std::filesystem::path& run) {
  ProcessSpec command{.words = {"sbatch", "--parsable"}, .unset = own_job_variables()};
  command.unset.insert(command.unset.end(), {"SBATCH_WAIT", "SBATCH_ARRAY_INX"});
  std::vector<std::string>& words = command.words;
  // The script has these too, but there a variable such as SBATCH_PARTITION would override them.
  for (const auto& [name, value] : sbatch_flags(job, run)) {
    const bool joined = value.empty() || !name.starts_with("--");
    words.push_back(fmt::format("{}{}{}", name, joined ? "" : "=", value));
  }
  // A flag that lacks its value must not take the script for it.
  words.insert(words.end(), {"--parsable", SlurmFiles(run).script.string()});

  const CapturedOutput answer = run_and_capture(command, Submission::kTimeout);
  if (!answer.code) {
    throw Error(
        {.fault = Fault::missing_resource,
         .cause = fmt::format("sbatch has not answered in {} s", Submission::kTimeout.count()),
         .remedy = "cancel the job if `squeue --me` shows it all the same, and submit it again"});
  }
  // "ID" or "ID;CLUSTER", below whatever a site's wrapper has to say.
  const std::string line = answer.output.substr(answer.output.rfind('\n') + 1);
  const std::string id = line.substr(0, line.find(';'));
  if (answer.code != 0 || id.empty() || id.find_first_not_of("0123456789") != std::string::npos) {
    throw Error(explain_sbatch_error(job, answer.errors.empty() ? answer.output : answer.errors));
  }
  return {{.id = id, .cluster = line.substr(std::min(id.size() + 1, line.size()))}, answer.errors};
}

}  // namespace gpurun
