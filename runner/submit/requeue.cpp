#include "runner/submit/requeue.h"

#include <fmt/core.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/submission.h"
#include "runner/submit/progress.h"

namespace gpurun {
namespace {

constexpr int kFormat = 1;
/// Preemption or a failing node may well come early a few times.
constexpr std::int64_t kMostIdleStarts = 10;
/// A program that saves but never loads looks just like one that advances.
constexpr std::int64_t kMostRequeuesOfCommand = 100;

}  // namespace

std::string judge_requeue(const Job& job, Occasion occasion, bool has_advanced,
                          Requeues& requeues) {
  if (has_advanced) requeues = {.starts = requeues.starts};
  const char* idle = job.is_command()
                         ? "the program has saved nothing new in GPURUN_RUN_DIR or its workdir"
                         : "the run has not advanced";
  const std::int64_t most = job.slurm.requeues.value_or(
      job.is_command() ? kMostRequeuesOfCommand : std::numeric_limits<std::int64_t>::max());
  const char* verdict = occasion == Occasion::start ? "not started again" : "not requeued";
  if (requeues.starts > most) {
    return fmt::format("{}, as slurm.requeues is {}; to go on, submit it again", verdict, most);
  }
  if (requeues.idle_starts >= kMostIdleStarts) {
    return fmt::format("{}, as {} in {} starts; see above what ended them, and submit again",
                       verdict, idle, requeues.idle_starts);
  }
  if (occasion == Occasion::start) {
    ++requeues.starts;
    ++requeues.idle_starts;
  } else if (std::exchange(requeues.timed_out, true)) {
    return fmt::format("{}, as {}; raise slurm.time and submit again", verdict, idle);
  }
  return "";
}

std::string check_requeue(const std::filesystem::path& run, Occasion occasion) {
  const SlurmFiles files(run);
  const Job job = load_job(files.job);
  const std::int64_t steps = steps_done(job, run);
  Requeues requeues;
  bool has_advanced = false;
  if (is_there(files.progress)) {
    read_versioned(files.progress, kFormat, "run", [&](const Json& json) {
      requeues = {.starts = json.at("starts"),
                  .idle_starts = json.at("idle_starts"),
                  .timed_out = json.at("timed_out")};
      has_advanced = steps > json.at("steps").get<std::int64_t>();
    });
    has_advanced = has_advanced || (job.is_command() && has_saved_since(job, run, files.progress));
  }
  std::string refusal = judge_requeue(job, occasion, has_advanced, requeues);
  write_atomically(files.progress, json_text({{"format", kFormat},
                                              {"steps", steps},
                                              {"starts", requeues.starts},
                                              {"idle_starts", requeues.idle_starts},
                                              {"timed_out", requeues.timed_out}}));
  return refusal;
}

}  // namespace gpurun
