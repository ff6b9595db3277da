#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "common/protocol/messages.h"
#include "runner/agent/agent_messages.h"

namespace gpurun {

/// What the supervisor knows of a group of workers, and so whom it blames. It reads no clock:
/// times are counted from the launch. A rank that the group does not have throws.
class TrainerWorkers {
 public:
  using Time = std::chrono::steady_clock::duration;

  /// Workers `on_gpus` may idle for minutes, in the driver or while a library loads.
  explicit TrainerWorkers(std::size_t workers, bool on_gpus = false,
                          std::string launcher = "mpirun")
      : workers_(workers), on_gpus_(on_gpus), launcher_(std::move(launcher)) {}

  void greeted(int rank, int pid, Time now);
  void beat(int rank, const Heartbeat& heartbeat, Time now);
  /// Their heartbeats, or their work, are held up on the way, so the time until now does not count.
  void reset_silence(Time now);
  void ready(int rank);
  void reached(int rank, Stage stage);
  void finished(int rank, TrainingOutcome outcome);
  /// With no rank, it is the launcher's.
  void wrote(int rank, std::string_view text);

  [[nodiscard]] bool any_ready() const;
  [[nodiscard]] bool all_ready() const;
  [[nodiscard]] bool any_training() const;
  [[nodiscard]] Stage stage_of(int rank) const;
  /// The worker that a diagnosis is about, which need not be the one that made it.
  [[nodiscard]] std::optional<int> subject_of(const Diagnosis& diagnosis) const;
  [[nodiscard]] bool has_finished(int rank) const;
  [[nodiscard]] bool all_finished() const;
  /// By rank, once all have finished.
  [[nodiscard]] std::vector<TrainingOutcome> take_outcomes();

  /// The worker that holds up the others, if one has been silent or idle for `timeout`.
  [[nodiscard]] std::optional<Diagnosis> find_stall(Time now, Time timeout) const;
  /// If all are alive, and have done nothing for `timeout` but wait for each other.
  [[nodiscard]] std::optional<Diagnosis> find_deadlock(Time now, Time timeout) const;
  /// Explains the untimely end of a worker or, with no rank, of their launcher.
  [[nodiscard]] Diagnosis explain_exit(int rank, const Exited& exited) const;

 private:
  struct Worker {
    int pid = 0;
    bool ready = false;
    Stage stage = Stage::joining;
    Time heard{};
    Time worked{};    ///< When its heartbeat last changed.
    Time advanced{};  ///< When it last did anything but wait in one collective.
    Heartbeat heartbeat;
    std::string log_end;
    std::optional<TrainingOutcome> outcome;
  };

  [[nodiscard]] std::size_t index_of(int rank) const;
  [[nodiscard]] Diagnosis blame(int rank, std::string cause, std::string remedy) const;

  std::vector<Worker> workers_;
  bool on_gpus_;
  std::string launcher_;
  std::string launcher_log_end_;
};

}  // namespace gpurun
