#include "runner/submit/batch_script.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "common/text/escape.h"
#include "runner/runs/submission.h"
#include "runner/submit/requeue.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using std::chrono::ceil;
using std::chrono::seconds;
using Device = ResourcesSpec::Device;

/// Slurm looks at time limits only now and then, and the requeue takes a moment too.
constexpr seconds kSlack = 60s;
constexpr seconds kEarliestWarning{65535};

constexpr std::string_view kTraps = R"sh(
# Slurm sends USR1 to this shell before the time limit. gpurun then saves and stops.
warned= ending= pid=
trap 'warned=yes; kill -USR1 $pid 2>/dev/null || true' USR1
)sh";

constexpr std::string_view kSetup = R"sh(
trap 'echo "gpurun: this command of slurm.setup failed: $BASH_COMMAND" >&2; exit 2' ERR
{}trap - ERR
set +eu
)sh";

constexpr std::string_view kWatch = R"sh(
# If this node fails, --no-kill can leave the job idle on the others. One of them then requeues it.
env -u SLURM_GPUS -u SLURM_GPUS_PER_NODE srun --job-name=gpurun-watch --overlap --nodes=1 --ntasks=1 \
  --exclude="$SLURMD_NODENAME" --gres=none --mpi=none --export=ALL bash -c '
  until nodes=$(squeue --noheader --jobs=$SLURM_JOB_ID --states=running --format=%N) &&
    names=$(scontrol show hostnames "$nodes") && [[ $nodes ]] && ! grep -qxF "$0" <<<"$names"
  do sleep 60; done
  scontrol requeue $SLURM_JOB_ID' "$SLURMD_NODENAME" &>/dev/null &
)sh";

constexpr std::string_view kRun = R"sh(
# However the job came back into the queue, one that does not advance must come to an end.
may_requeue() {{ "$gpurun" may-requeue "$1" "$run"; (($? != {no})); }}
may_requeue start || exit 1

# Slurm ends a job with TERM, and this shell must outlast the save.
trap 'ending=yes; kill -TERM $pid 2>/dev/null' TERM
status=138
if [[ -z $warned ]]; then
  "$gpurun" run "$run/{job}" --output "$run" &
  pid=$!
  while kill -0 $pid 2>/dev/null; do wait $pid; done  # A trap cuts a wait short.
  wait $pid
  status=$? pid=
fi
((status > 128)) || exit $status  # It has finished, or failed.

# A job that is no longer running was cancelled, or Slurm requeues it by itself.
read -r state preempted < <(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=State,PreemptTime)
[[ -z $ending && ${{state:-RUNNING}} == RUNNING ]] || exit $status
[[ $(cat "$run/{stopped}" 2>/dev/null) != "$SLURM_JOB_ID" ]] || exit $status  # By `gpurun stop`.
if [[ $preempted != *[0-9]* ]]; then
  [[ -n $warned ]] || ((status == 143)) || exit $status  # A node that shuts down sends TERM.
  may_requeue limit || exit $status
fi
echo "gpurun: requeueing job $SLURM_JOB_ID, which resumes in the same folder" >&2
scontrol requeue "$SLURM_JOB_ID" || echo "gpurun: Slurm did not requeue it; submit it again" >&2
exit $status
)sh";

bool has_option(const SlurmSpec& slurm, std::string_view start, std::string_view part = "") {
  return std::ranges::any_of(slurm.options, [&](const std::string& option) {
    const SbatchFlag flag = parse_sbatch_flag(option);
    return flag.name.starts_with(start) && flag.value.find(part) != std::string::npos;
  });
}

bool asks_for_gpus(const SlurmSpec& slurm) {
  return (slurm.gpus_per_node && slurm.gpus_per_node->count > 0) || has_option(slurm, "--gpus") ||
         has_option(slurm, "--gres", "gpu") || has_option(slurm, "--tres-per-task", "gpu");
}

/// How long before the time limit the job is warned. At least half of its time is for training.
seconds warning_time(const Job& job) {
  const seconds wanted = std::min(ceil<seconds>(job.recovery.grace) + kSlack, kEarliestWarning);
  if (!job.slurm.time) return wanted;
  return std::min<seconds>(wanted, seconds(ceil<std::chrono::minutes>(*job.slurm.time)) / 2);
}

std::string clock_time(std::chrono::milliseconds time) {
  const std::int64_t total = ceil<seconds>(time).count();
  const std::int64_t days = total / 86400;
  return fmt::format("{}{:02}:{:02}:{:02}", days > 0 ? fmt::format("{}-", days) : "",
                     total / 3600 % 24, total / 60 % 60, total % 60);
}

/// Slurm reads a log's name as a pattern, in which a backslash cannot be escaped.
std::string log_pattern(const fs::path& run) {
  std::string pattern;
  for (const char c : SlurmFiles(run).log.string()) {
    if (c == '\\' || static_cast<unsigned char>(c) < ' ') {
      throw Error({Fault::invalid_job, run.string(),
                   "Slurm cannot write its log to a path with a backslash or a control character",
                   "choose another folder with --output, or another `name`"});
    }
    pattern.append(c == '%' ? 2 : 1, c);
  }
  return pattern;
}

/// No shell reads it. To sbatch, only quotes, backslashes, `#` and spaces are special.
std::string directive(const SbatchFlag& flag) {
  std::string value;
  for (const char c : flag.value) {
    if (c == '"' || c == '\\') value += '\\';
    value += c;
  }
  if (value.find_first_of(" \"'\\#$`|&") != std::string::npos) value = '"' + value + '"';
  const char* joint = flag.name.starts_with("--") ? "=" : " ";
  return "#SBATCH " + flag.name + (value.empty() ? "" : joint + value) + "\n";
}

}  // namespace

Job job_for_slurm(Job job) {
  if (asks_for_gpus(job.slurm) && !job.experiment.places.by_key.contains("resources.device")) {
    job.resources.device = Device::gpu;
  }
  job.resources.hosts.clear();
  return job;
}

std::vector<Notice> slurm_warnings(const Job& job) {
  const SlurmSpec& slurm = job.slurm;
  std::vector<Notice> warnings;
  if (!job.resources.hosts.empty()) {
    warnings.push_back({"hosts_from_slurm",
                        "a submitted job runs on the nodes that Slurm gives it, and not on "
                        "resources.hosts",
                        "slurm.nodes sets how many"});
  }
  if (job.resources.device == Device::gpu && !asks_for_gpus(slurm)) {
    warnings.push_back({"no_gpus_asked", "resources.device is gpu, but Slurm is asked for none",
                        "set slurm.gpus_per_node, unless this partition gives GPUs unasked"});
  } else if (job.resources.device == Device::cpu && asks_for_gpus(slurm)) {
    warnings.push_back({"gpus_idle", "resources.device is cpu, but Slurm is asked for GPUs",
                        "remove one of the two, or the GPUs stay idle"});
  }
  if (!slurm.cpus_per_node && !has_option(slurm, "--cpus-per") &&
      !has_option(slurm, "--exclusive")) {
    warnings.push_back({"no_cpus_asked",
                        "the job gets Slurm's default number of CPUs, which is often one a node",
                        "set slurm.cpus_per_node"});
  }
  if (const seconds ahead = warning_time(job); ahead < job.recovery.grace) {
    warnings.push_back({"short_warning",
                        fmt::format("the job is warned only {} s before its time limit, which is "
                                    "less than recovery.grace",
                                    ahead.count()),
                        "raise slurm.time, or lower recovery.grace"});
  }
  return warnings;
}

std::vector<SbatchFlag> sbatch_flags(const Job& job, const fs::path& run) {
  const SlurmSpec& slurm = job.slurm;
  std::vector<SbatchFlag> flags;
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) flags.push_back({name, value});
  };
  const auto count = [](std::optional<std::int64_t> number) {
    return number.value_or(0) > 0 ? std::to_string(number.value_or(0)) : "";
  };
  add("--job-name", job.name);
  add("--nodes", count(slurm.nodes));
  add("--ntasks-per-node", "1");
  if (const auto& gpus = slurm.gpus_per_node; gpus && gpus->count > 0) {
    add("--gpus-per-node", gpus_text(*gpus));
  }
  add("--cpus-per-task", count(slurm.cpus_per_node));
  if (slurm.memory) add("--mem", fmt::format("{}M", (*slurm.memory + (1 << 20) - 1) >> 20));
  if (slurm.time) add("--time", clock_time(*slurm.time));
  add("--partition", slurm.partition);
  add("--account", slurm.account);
  add("--qos", slurm.qos);
  add("--constraint", slurm.constraint);
  add("--output", log_pattern(run));
  add("--open-mode", "append");
  add("--signal", fmt::format("B:USR1@{}", warning_time(job).count()));
  flags.insert(flags.end(), {{"--requeue"}, {"--no-kill"}});
  for (const std::string& option : slurm.options) flags.push_back(parse_sbatch_flag(option));
  return flags;
}

std::string batch_script(const Job& job, const fs::path& run, const fs::path& gpurun) {
  std::string script = "#!/bin/bash\n";
  for (const SbatchFlag& flag : sbatch_flags(job, run)) script += directive(flag);
  script += kTraps;
  if (job.slurm.nodes > 1 || has_option(job.slurm, "--nodes")) script += kWatch;
  std::string setup;
  for (const std::string& line : job.slurm.setup) setup += line + "\n";
  if (!setup.empty()) script += fmt::format(kSetup, setup);
  script +=
      fmt::format("\ngpurun={}\nrun={}\n", shell_quote(gpurun.string()), shell_quote(run.string()));
  const SlurmFiles within{fs::path()};
  return script + fmt::format(kRun, fmt::arg("job", within.job.string()),
                              fmt::arg("stopped", within.stopped.string()),
                              fmt::arg("no", kNoRequeue));
}

}  // namespace gpurun
