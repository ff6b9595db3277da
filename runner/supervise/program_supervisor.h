#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "runner/launch/program_command.h"
#include "runner/supervise/program_worker_states.h"
#include "runner/supervise/supervisor.h"

// The supervision of a user's own program, of which only its output and its end can be seen.
namespace gpurun {

class Rendezvous;

enum class Stream { output, errors };

class ProgramListener : public AttemptListener {
 public:
  virtual void output(int rank, Stream stream, std::string_view text) = 0;
  virtual void worker_ended(int rank, const ExitStatus& status) = 0;
  /// The workers that are left have been told to stop, because of this.
  virtual void failing(const Diagnosis& diagnosis) = 0;
  /// Whether so much output waits for its reader that the workers should wait too.
  [[nodiscard]] virtual bool is_behind() const = 0;
  /// Lists what it waits to write to.
  virtual void watch(std::vector<pollfd>& watched) const = 0;
};

/// One start of the program's workers.
struct ProgramAttempt {
  std::vector<Post> posts;
  std::vector<ProgramLaunch> launches;  ///< For each of them.
  RecoverySpec recovery;
  bool names_hosts = false;
  std::set<int> stop_signals;    ///< Those that stop the run, beside the ones that always do.
  Rendezvous* others = nullptr;  ///< The other nodes, if each has a supervisor of its own.
};

struct ProgramResult {
  std::optional<ProgramFailure> failure;
  int signal = 0;  ///< The one that stopped the run, if one did.
  AttemptResult::Loss loss = AttemptResult::Loss::none;

  [[nodiscard]] int exit_code() const;
};

/// The signals that `supervise_program` acts on, for its queue.
[[nodiscard]] std::vector<int> program_signals(const std::set<int>& stop_signals);
/// Whether the signal is for the program alone, and stops nothing.
[[nodiscard]] bool is_passed_on(int signal, const std::set<int>& stop_signals);

/// As `supervise`.
[[nodiscard]] ProgramResult supervise_program(const ProgramAttempt& attempt,
                                              const SignalQueue& signals,
                                              ProgramListener& listener);

}  // namespace gpurun
