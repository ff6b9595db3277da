#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

namespace gpurun {

/// What `gpurun submit` and its batch job keep in a run folder.
struct SlurmFiles {
  explicit SlurmFiles(std::filesystem::path folder) : run(std::move(folder)) {}

  std::filesystem::path run;
  /// Apart from the run's job.yaml, which pins what one allocation's hardware decided.
  std::filesystem::path job = run / "slurm/job.yaml";
  std::filesystem::path script = run / "slurm/job.sbatch";
  std::filesystem::path submission = run / "slurm/submission.json";
  std::filesystem::path progress = run / "slurm/progress.json";
  std::filesystem::path stopped = run / "slurm/stopped";  ///< Holds a job that must not requeue.
  std::filesystem::path log = run / "logs/slurm.log";
};

/// The batch job that a run was last submitted as.
struct Submission {
  /// How long sbatch may take. For so long, a submission without an id counts as queued.
  static constexpr std::chrono::seconds kTimeout{120};

  std::string id;       ///< Empty until sbatch has answered.
  std::string cluster;  ///< Empty for the local one.
};

/// What Slurm says of it now.
struct BatchJob {
  /// A job that is `ending` may be on its way back into the queue.
  enum class State { queued, running, ending, over, unknown };
  Submission submission;
  State state = State::unknown;
  std::string reason;  ///< Why it is queued, in Slurm's word.

  [[nodiscard]] bool is_active() const { return state == State::queued || state == State::running; }
  [[nodiscard]] bool may_go_on() const { return is_active() || state == State::ending; }
};

[[nodiscard]] std::string submission_json(const Submission& submission);

/// Nothing for a run that was never submitted. It may ask squeue, under a deadline.
[[nodiscard]] std::optional<BatchJob> find_batch_job(const std::filesystem::path& run);

/// The active batch job that the run is reserved for, unless this process is part of it.
[[nodiscard]] std::optional<BatchJob> find_reservation(const std::filesystem::path& run);

/// Takes it out of the queue. Throws if Slurm refuses.
void cancel(const Submission& submission);

}  // namespace gpurun
