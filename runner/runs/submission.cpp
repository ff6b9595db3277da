#include "runner/runs/submission.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "common/core/json.h"
#include "runner/launch/child.h"
#include "runner/runs/json_text.h"
#include "runner/runs/run_files.h"
#include "runner/runs/stored_summary.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using State = BatchJob::State;

constexpr int kSubmissionFormat = 1;
constexpr auto kQueryTimeout = 15s;
constexpr int kMostQueriesOfEnding = 60;
constexpr auto kOver =
    std::to_array<std::string_view>({"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL",
                                     "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"});

std::optional<Submission> read_submission(const fs::path& file) {
  try {
    const Json json = Json::parse(std::ifstream(file));
    Submission submission{.id = json.at("job"), .cluster = json.at("cluster")};
    const bool numeric = submission.id.find_first_not_of("0123456789") == std::string::npos;
    return json.at("format") == kSubmissionFormat && numeric ? std::optional(submission)
                                                             : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

CapturedOutput ask_slurm(std::vector<std::string> words, const Submission& submission) {
  if (!submission.cluster.empty()) words.push_back("--clusters=" + submission.cluster);
  // A user's defaults for these tools are filters, which could hide the job.
  return run_and_capture({.words = std::move(words), .unset = {"SQUEUE_*", "SCANCEL_*"}},
                         kQueryTimeout);
}

BatchJob query(const Submission& submission) {
  const CapturedOutput answer = ask_slurm(
      {"squeue", "--noheader", "--states=all", "--format=%T %r", "--jobs=" + submission.id},
      submission);
  if (answer.code != 0) {
    const bool forgotten = answer.errors.find("Invalid job id") != std::string::npos;
    return {submission, forgotten ? State::over : State::unknown};
  }
  // Another cluster's name stands on a line before it.
  const std::string line = answer.output.substr(answer.output.rfind('\n') + 1);
  const std::string state = line.substr(0, line.find(' '));
  if (state.empty() || std::ranges::count(kOver, state) > 0) return {submission, State::over};
  if (state == "COMPLETING") return {submission, State::ending};
  if (state == "RUNNING" || state == "SUSPENDED") return {submission, State::running};
  return {submission, State::queued, line.substr(line.find(' ') + 1)};
}

}  // namespace

std::string submission_json(const Submission& submission) {
  return json_text(
      {{"format", kSubmissionFormat}, {"job", submission.id}, {"cluster", submission.cluster}});
}

std::optional<BatchJob> find_batch_job(const fs::path& run) {
  const fs::path file = SlurmFiles(run).submission;
  const std::optional<Submission> submission = read_submission(file);
  if (!submission) return std::nullopt;
  std::error_code ignored;
  const fs::file_time_type submitted = fs::last_write_time(file, ignored);
  if (submission->id.empty()) {
    const bool recent = fs::file_time_type::clock::now() - Submission::kTimeout < submitted;
    return recent ? std::optional(BatchJob{*submission, State::queued}) : std::nullopt;
  }
  // A folder of many old runs must not cost the controller a query each.
  if (read_summary(run).status == "finished" &&
      fs::last_write_time(run / run_files::kSummary, ignored) > submitted) {
    return BatchJob{*submission, State::over};
  }
  return query(*submission);
}

std::optional<BatchJob> find_reservation(const fs::path& run) {
  if (const char* own = std::getenv("SLURM_JOB_ID")) {
    // The job can start before its id is stored.
    const std::string id = read_submission(SlurmFiles(run).submission).value_or(Submission{}).id;
    if (id.empty() || id == own) return std::nullopt;
  }
  std::optional<BatchJob> job = find_batch_job(run);
  for (int asked = 0; job && job->state == State::ending && asked < kMostQueriesOfEnding; ++asked) {
    std::this_thread::sleep_for(500ms);
    job = query(job->submission);
  }
  return job && job->is_active() ? job : std::nullopt;
}

void cancel(const Submission& submission) {
  const CapturedOutput answer = ask_slurm({"scancel", submission.id}, submission);
  if (answer.code == 0) return;
  throw Error(
      {Fault::system, "Slurm job " + submission.id,
       "scancel " + (answer.code ? "failed: " + answer.errors : std::string("did not answer")),
       "see `squeue --me`, and cancel the job there"});
}

}  // namespace gpurun
