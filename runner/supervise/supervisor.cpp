#include "runner/supervise/supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runner/agent/awake_clock.h"
#include "runner/supervise/roster.h"
#include "trainer/core/version.h"
#include "trainer/protocol/messages.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
using Time = AwakeClock::Duration;

// For workers to exit once the result is known, and for the rest of their logs to arrive.
constexpr auto kLastWords = 2s;
// Losing the work is worse than a late clean-up, so the agent is never quick to give up.
constexpr auto kLeastAgentPatience = 3s;
// `timeout` and `sudo` deliver one signal twice, which is not a second Ctrl-C.
constexpr auto kEcho = 50ms;

/// A worker that only misses a peer has seen a symptom: the cause may still be on its way.
bool is_symptom(const Diagnosis& diagnosis) {
  return diagnosis.fault == Fault::peer_lost || diagnosis.fault == Fault::collective_failed;
}

class Supervisor {
 public:
  Supervisor(const Attempt& attempt, AgentLink& agent, const SignalQueue& signals,
             RunListener& listener)
      : attempt_(attempt),
        agent_(agent),
        signals_(signals),
        listener_(listener),
        roster_(attempt.assignment.workers.size(),
                attempt.assignment.workers.front().gpu.has_value()) {}

  Ending run() {
    launch();
    while (!end_by_ || clock_.now() < *end_by_) {
      wait();
      for (Frame& frame : agent_.channel().exchange()) on_frame(std::move(frame));
      for (const int signal : signals_.take()) on_signal(signal);
      check_deadlines();
      listener_.tick();
    }
    agent_.close(agent_is_silent() ? 0ms : std::chrono::milliseconds(kLastWords));
    return ending();
  }

 private:
  void launch() {
    Start start{.command = attempt_.command};
    if (const auto timeout = attempt_.recovery.stall_timeout) {
      timeout_ = *timeout;
      start.patience_ms =
          std::max<std::chrono::milliseconds>(*timeout, kLeastAgentPatience).count();
    }
    agent_.channel().send(encode(std::move(start)));
    if (!attempt_.sampling.uuids.empty()) agent_.channel().send(encode(attempt_.sampling));
    listener_.launched();
  }

  void wait() {
    if (clock_.now() - pulsed_ >= kPulse) {
      pulsed_ = clock_.now();
      agent_.channel().send(encode(Pulse{}));
    }
    std::vector<pollfd> watched;
    signals_.watch(watched);
    agent_.channel().watch(watched);
    wait_for(watched, kPulse);
    clock_.tick();
  }

  void on_signal(int signal) {
    if (signal == SIGTSTP) {
      suspend();
    } else if (signal_ == 0) {
      stop_workers(signal);
    } else if (signal == SIGINT && clock_.now() - signalled_ > kEcho) {
      abandon("stopped at once, without waiting for a checkpoint");
    }
  }

  void stop_workers(int signal) {
    signal_ = signal;
    signalled_ = clock_.now();
    if (end_by_) {
      end_within(0s);
    } else if (!roster_.any_ready()) {
      abandon("stopped while the workers were starting");
    } else {
      listener_.stopping(signal_);
      for (int rank = 0; std::cmp_less(rank, attempt_.assignment.workers.size()); ++rank) {
        agent_.channel().send(encode(Stop{}, rank));
      }
    }
  }

  /// The workers are out of the terminal's reach, so Ctrl-Z is passed on to them.
  void suspend() {
    agent_.channel().send(encode(Suspend{}));
    agent_.channel().flush(kLastWords);
    SignalQueue::raise_with_default_action(SIGTSTP);
    agent_.channel().send(encode(Pulse{}));
  }

  void on_frame(Frame frame) {
    heard_ = clock_.now();
    const int rank = frame.rank;
    if (frame.holds<Heartbeat>()) {
      roster_.beat(rank, decode<Heartbeat>(std::move(frame)), clock_.now());
    } else if (frame.holds<Progressed>()) {
      listener_.progressed(decode<Progressed>(std::move(frame)).progress);
    } else if (frame.holds<Measured>()) {
      listener_.measured(decode<Measured>(std::move(frame)).measurements);
    } else if (frame.holds<FellBack>()) {
      listener_.fell_back(decode<FellBack>(std::move(frame)).notice);
    } else if (frame.holds<Saved>()) {
      auto saved = decode<Saved>(std::move(frame));
      listener_.saved(saved.step, std::move(saved.checkpoint));
    } else if (frame.holds<Sampled>()) {
      listener_.sampled(decode<Sampled>(std::move(frame)).samples);
    } else if (frame.holds<Output>()) {
      const std::string text = decode<Output>(std::move(frame)).text;
      roster_.wrote(rank, text);
      listener_.output(rank, text);
    } else if (frame.holds<Hello>()) {
      on_hello(rank, decode<Hello>(std::move(frame)));
    } else if (frame.holds<Ready>()) {
      roster_.ready(rank);
      if (roster_.all_ready()) listener_.training_started();
    } else if (frame.holds<Reached>()) {
      roster_.reached(rank, decode<Reached>(std::move(frame)).stage);
    } else if (frame.holds<Finished>()) {
      roster_.finished(rank, decode<Finished>(std::move(frame)).outcome);
      if (roster_.all_finished()) end_within(kLastWords);
    } else if (frame.holds<Failed>()) {
      on_failure(rank, decode<Failed>(std::move(frame)).diagnoses);
    } else if (frame.holds<Exited>()) {
      on_exit(rank, decode<Exited>(std::move(frame)));
    } else if (frame.holds<Signalled>()) {
      if (signal_ == 0) stop_workers(decode<Signalled>(std::move(frame)).signal);
    } else {
      ensure(frame.holds<Pulse>(), "the supervisor knows every message that it is sent");
    }
  }

  void on_hello(int rank, const Hello& hello) {
    roster_.greeted(rank, hello.pid, clock_.now());
    if (hello.version != version()) {
      fail(
          {.fault = Fault::missing_resource,
           .cause = fmt::format("gpurun-trainer is {}, but gpurun is {}", hello.version, version()),
           .remedy = "install gpurun and gpurun-trainer from the same release"});
      return;
    }
    Assign assign{attempt_.assignment};
    if (rank == 0) assign.assignment.checkpoint = attempt_.checkpoint;
    agent_.channel().send(encode(std::move(assign), rank));
    listener_.worker_started(rank, hello.pid);
  }

  [[nodiscard]] bool cause_is_open() const {
    return failure_.empty() || (failed_rank_ && is_symptom(failure_.front()));
  }

  void on_failure(int rank, std::vector<Diagnosis> diagnoses) {
    ensure(!diagnoses.empty(), "a failure has a diagnosis");
    reported_.push_back(rank);
    if (failure_.empty() || (cause_is_open() && !is_symptom(diagnoses.front()))) {
      failure_ = std::move(diagnoses);
      failed_rank_ = rank;
    }
    end_within(kLastWords);
  }

  void on_exit(int rank, const Exited& exited) {
    const bool expected =
        rank == kNoRank ? !reported_.empty() || roster_.all_finished()
                        : std::ranges::count(reported_, rank) > 0 || roster_.has_finished(rank);
    if (!expected && cause_is_open()) {
      failure_.clear();
      const int signal = exited.status.signal;
      killed_ = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
      fail(roster_.explain_exit(rank, exited));
    }
    // A worker that NCCL has failed lingers for the true cause. Later deaths are mpirun's doing.
    if (rank == failed_rank_ && failure_.front().fault != Fault::peer_lost) {
      failed_rank_.reset();
      end_within(0s);
    }
    if (rank == attempt_.command.rank) end_within(0s);
  }

  [[nodiscard]] bool agent_is_silent() const {
    return timeout_ && clock_.now() - heard_ > *timeout_ / 2;
  }

  /// An agent that gives up on a frozen supervisor finds the pipe too full to say so.
  [[nodiscard]] Diagnosis explain_lost_agent() const {
    Diagnosis lost{
        .fault = Fault::peer_lost, .where = "gpurun's agent", .cause = "ended unexpectedly"};
    if (timeout_ && clock_.longest_gap() > *timeout_) {
      lost.cause = "ended the workers, since gpurun had fallen silent";
      lost.remedy = "to pause a run use Ctrl-Z, which is SIGTSTP, and not SIGSTOP";
    }
    return lost;
  }

  void check_deadlines() {
    if (agent_.channel().ended()) fail(explain_lost_agent());
    if (end_by_) return;
    if (signal_ != 0 && clock_.now() - signalled_ > attempt_.recovery.grace) {
      abandon(fmt::format("the workers did not stop within {:g} s, and were killed",
                          std::chrono::duration<double>(attempt_.recovery.grace).count()),
              "raise recovery.grace");
    }
    if (!timeout_) return;
    if (std::optional<Diagnosis> stall = roster_.find_stall(clock_.now(), *timeout_)) {
      // Behind a frozen agent every worker seems frozen.
      fail(agent_is_silent() ? Diagnosis{.fault = Fault::peer_lost,
                                         .where = "gpurun's agent",
                                         .cause = "is frozen"}
                             : std::move(*stall));
    }
  }

  void abandon(std::string cause, std::string remedy = "") {
    fail({.fault = Fault::peer_lost, .cause = std::move(cause), .remedy = std::move(remedy)});
  }

  /// The first cause stands.
  void fail(Diagnosis diagnosis) {
    if (failure_.empty()) {
      failure_ = {std::move(diagnosis)};
      failed_rank_.reset();
    }
    end_within(0s);
  }

  void end_within(Time time) {
    end_by_ = std::min(end_by_.value_or(Time::max()), clock_.now() + time);
  }

  /// Whatever befalls the processes after the last outcome has arrived, the work is safe.
  Ending ending() {
    std::vector<Outcome> outcomes = roster_.take_outcomes();
    if (!outcomes.empty()) {
      const int signal = outcomes.front().stopped ? signal_ : 0;
      return {.outcomes = std::move(outcomes), .signal = signal, .trained = true};
    }
    Ending ending{.failure = failure_, .signal = signal_, .trained = roster_.any_training()};
    const bool misses_a_peer = failed_rank_ && failure_.at(0).fault == Fault::peer_lost;
    if (const std::optional<int> rank = roster_.subject_of(failure_.at(0));
        rank && !misses_a_peer) {
      ending.culprit = {.rank = *rank, .stage = roster_.stage_of(*rank), .killed = killed_};
    }
    return ending;
  }

  const Attempt& attempt_;
  AgentLink& agent_;
  const SignalQueue& signals_;
  RunListener& listener_;
  Roster roster_;

  AwakeClock clock_;
  std::optional<Time> timeout_;
  Time heard_{};  ///< From the agent.
  Time pulsed_{};
  std::optional<Time> end_by_;  ///< Set once the result is known.

  int signal_ = 0;
  Time signalled_{};
  std::vector<Diagnosis> failure_;
  std::optional<int> failed_rank_;  ///< Set if `failure_` is in the words of the one that failed.
  bool killed_ = false;             ///< Whether `failure_` is a death by a signal from outside.
  std::vector<int> reported_;       ///< All that have said that they failed.
};

}  // namespace

int Ending::exit_code() const {
  if (signal != 0) return 128 + signal;
  return failure.empty() ? 0 : gpurun::exit_code(failure.front().fault);
}

std::vector<int> supervised_signals() {
  std::vector<int> signals = {SIGINT, SIGTERM, SIGUSR1};
  for (const int signal : {SIGHUP, SIGTSTP}) {
    if (!is_ignored(signal)) signals.push_back(signal);
  }
  return signals;
}

Ending supervise(const Attempt& attempt, AgentLink& agent, const SignalQueue& signals,
                 RunListener& listener) {
  return Supervisor(attempt, agent, signals, listener).run();
}

}  // namespace gpurun
