#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "runner/agent/command_messages.h"

namespace gpurun {

/// Why a job's `command` did not finish.
struct CommandFailure {
  Diagnosis diagnosis;
  std::string kind = "program_failed";  ///< For scripts; a known failure has its own.
  std::optional<int> rank;
  int code = 1;          ///< For gpurun to exit with.
  bool lasting = false;  ///< No restart can mend it.
};

/// What the supervisor knows of the workers of a `command`, and so whom it blames. It reads no
/// clock: times are counted from the launch. A rank that it does not have throws.
class CommandWorkers {
 public:
  using Time = std::chrono::steady_clock::duration;

  /// `place` names the worker in a failure, as in "rank 3 on n2".
  void expect(int rank, std::string place);
  void started(int rank, int pid) { workers_.at(rank).pid = pid; }
  void wrote(int rank, std::string_view text, Time now);
  void sampled(int rank, const WorkerActivity& activity, Time now);
  void ended(int rank) { workers_.at(rank).ended = true; }
  /// The time until now does not count as silence.
  void reset_silence(Time now) { silence_reset_ = now; }

  [[nodiscard]] bool all_ended() const;
  /// If no worker has written for `timeout`. Since most programs write from rank 0 alone, one
  /// worker's silence counts only if it has written before, and has computed nothing since either.
  [[nodiscard]] std::optional<CommandFailure> find_stall(Time now, Time timeout) const;
  [[nodiscard]] CommandFailure explain_exit(int rank, const Exited& exited) const;

 private:
  struct Worker {
    std::string place;
    int pid = 0;
    bool ended = false;
    bool stopped = false;
    Time heard{};
    Time worked{};
    std::string log_end;
  };

  [[nodiscard]] CommandFailure blame(int rank, const std::string& what) const;

  std::map<int, Worker> workers_;
  Time silence_reset_{};
};

}  // namespace gpurun
