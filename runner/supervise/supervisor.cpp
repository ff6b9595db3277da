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

bool is_kill(const ExitStatus& status) {
  const int signal = status.signal;
  return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

/// What the supervisor knows of one host's agent.
struct Line {
  const Post& post;
  Time heard{};
  std::optional<Diagnosis> last_words;  ///< The agent's own error, or the signal that it got.

  [[nodiscard]] Channel& channel() const { return post.agent->channel(); }
};

class Supervisor {
 public:
  Supervisor(const Attempt& attempt, const SignalQueue& signals, RunListener& listener)
      : attempt_(attempt),
        signals_(signals),
        listener_(listener),
        roster_(attempt.assignment.workers.size(),
                attempt.assignment.workers.front().gpu.has_value(), attempt.launcher) {
    for (const Post& post : attempt.posts) lines_.push_back({post});
  }

  Ending run() {
    launch();
    while (!end_by_ || clock_.now() < *end_by_) {
      wait();
      for (Line& line : lines_) {
        for (Frame& frame : line.channel().exchange()) on_frame(line, std::move(frame));
        if (line.channel().take_transit()) {
          line.heard = clock_.now();
          roster_.excuse_all(clock_.now());
        }
      }
      for (const int signal : signals_.take()) on_signal(signal);
      check_deadlines();
      listener_.tick();
    }
    Ending result = ending();
    for (const Line& line : lines_) line.post.agent->hang_up();
    for (const Line& line : lines_) {
      line.post.agent->close(is_silent(line) ? 0ms : std::chrono::milliseconds(kLastWords));
    }
    return result;
  }

 private:
  void launch() {
    timeout_ = attempt_.recovery.stall_timeout;
    for (const Line& line : lines_) {
      Start start{.launch = line.post.launch};
      if (const auto timeout = attempt_.recovery.stall_timeout) {
        start.patience_ms =
            std::max<std::chrono::milliseconds>(*timeout, kLeastAgentPatience).count();
      }
      line.channel().send(encode(std::move(start)));
      if (!line.post.sampling.uuids.empty()) line.channel().send(encode(line.post.sampling));
    }
    listener_.launched();
    for (Line& line : lines_) {
      if (const int signal = line.post.agent->signal()) on_agents_signal(line, signal);
    }
  }

  void tell_agents(const Frame& frame) {
    for (const Line& line : lines_) line.channel().send(frame);
  }

  void wait() {
    if (clock_.now() - pulsed_ >= kPulse) {
      pulsed_ = clock_.now();
      tell_agents(encode(Pulse{}));
    }
    std::vector<pollfd> watched;
    signals_.watch(watched);
    for (const Line& line : lines_) line.channel().watch(watched);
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

  /// With no signal, the workers stop so that the run can go on without a host.
  void stop_workers(int signal) {
    signal_ = signal;
    signalled_ = clock_.now();
    if (end_by_) {
      end_within(0s);
    } else if (!roster_.any_ready()) {
      abandon("stopped while the workers were starting");
    } else {
      if (signal != 0) listener_.stopping(signal);
      for (const Line& line : lines_) {
        const PlannedHost& host = line.post.host;
        for (int rank = host.first_rank; rank < host.first_rank + host.workers; ++rank) {
          line.channel().send(encode(Stop{}, rank));
        }
      }
    }
  }

  void on_agents_signal(Line& line, int signal) {
    if (signal_ != 0) return;
    if (!line.post.may_leave || signal != SIGTERM) {
      stop_workers(signal);
      return;
    }
    line.last_words = {.fault = Fault::peer_lost,
                       .cause = "its agent got SIGTERM, as when a host shuts down"};
    if (!std::exchange(leaving_, true)) stop_workers(0);
  }

  /// The workers are out of the terminal's reach, so Ctrl-Z is passed on to them.
  void suspend() {
    tell_agents(encode(Suspend{}));
    for (const Line& line : lines_) line.channel().flush(kLastWords);
    SignalQueue::raise_with_default_action(SIGTSTP);
    tell_agents(encode(Pulse{}));
  }

  void on_frame(Line& line, Frame frame) {
    line.heard = clock_.now();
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
      on_hello(line, rank, decode<Hello>(std::move(frame)));
    } else if (frame.holds<Ready>()) {
      roster_.ready(rank);
      if (roster_.all_ready()) listener_.training_started();
    } else if (frame.holds<Reached>()) {
      roster_.reached(rank, decode<Reached>(std::move(frame)).stage);
    } else if (frame.holds<Finished>()) {
      roster_.finished(rank, decode<Finished>(std::move(frame)).outcome);
      if (roster_.all_finished()) end_within(launcher_ended_ ? 0s : kLastWords);
    } else if (frame.holds<Failed>()) {
      std::vector<Diagnosis> diagnoses = decode<Failed>(std::move(frame)).diagnoses;
      if (rank == kNoRank && line.post.remote) line.last_words = diagnoses.at(0);
      on_failure(rank, std::move(diagnoses));
    } else if (frame.holds<Exited>()) {
      on_exit(line, rank, decode<Exited>(std::move(frame)));
    } else if (frame.holds<Signalled>()) {
      on_agents_signal(line, decode<Signalled>(std::move(frame)).signal);
    } else if (frame.holds<Relay>()) {
      const std::string host = decode<Relay>(frame).host;
      const auto to = std::ranges::find_if(
          lines_, [&](const Line& other) { return mpi_name(other.post.host) == host; });
      ensure(to != lines_.end(), "mpirun asks only for planned hosts");
      to->channel().send(std::move(frame));
    } else {
      ensure(frame.holds<Pulse>(), "the supervisor knows every message that it is sent");
    }
  }

  void on_hello(const Line& line, int rank, const Hello& hello) {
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
    if (const std::optional<Supplied>& remote = line.post.remote) {
      assign.assignment.store = remote->store;
      assign.assignment.experiment.model.weights = remote->weights;
    }
    line.channel().send(encode(std::move(assign), rank));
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

  void on_exit(const Line& line, int rank, const Exited& exited) {
    const std::optional<Command>& first = line.post.launch.first;
    const bool is_first = first && first->rank == rank;
    launcher_ended_ = launcher_ended_ || is_first;
    // On one host a launcher's end comes after all else. Other hosts' news may still be on its
    // way.
    if (rank == kNoRank && lines_.size() > 1 && !roster_.all_finished()) {
      if (exited.status != ExitStatus{}) on_launchers_failure(exited);
      return;
    }
    const bool expected =
        rank == kNoRank ? !reported_.empty() || roster_.all_finished()
                        : std::ranges::count(reported_, rank) > 0 || roster_.has_finished(rank);
    if (!expected && cause_is_open()) {
      failure_.clear();
      killed_ = is_kill(exited.status);
      fail(roster_.explain_exit(rank, exited));
    }
    // A worker that NCCL has failed lingers for the true cause. Later deaths are mpirun's doing.
    if (rank == failed_rank_ && failure_.front().fault != Fault::peer_lost) {
      failed_rank_.reset();
      end_within(0s);
    }
    if (is_first) end_within(0s);
  }

  /// It counts as a symptom, which a worker's end or error replaces.
  void on_launchers_failure(const Exited& exited) {
    if (failure_.empty()) {
      failure_ = {roster_.explain_exit(kNoRank, exited)};
      failed_rank_ = kNoRank;
      killed_ = is_kill(exited.status);
    }
    end_within(kLastWords);
  }

  [[nodiscard]] bool is_silent(const Line& line) const {
    return timeout_ && clock_.now() - line.heard > *timeout_ / 2;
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
    for (const Line& line : lines_) {
      if (line.channel().ended()) fail(explain_lost_agent());
    }
    if (end_by_) return;
    if ((signal_ != 0 || leaving_) && clock_.now() - signalled_ > attempt_.recovery.grace) {
      abandon(fmt::format("the workers did not stop within {:g} s, and were killed",
                          std::chrono::duration<double>(attempt_.recovery.grace).count()),
              "raise recovery.grace");
    }
    if (!timeout_) return;
    if (std::optional<Diagnosis> stall = roster_.find_stall(clock_.now(), *timeout_)) {
      // Behind a frozen agent every worker seems frozen.
      const bool silent =
          std::ranges::any_of(lines_, [&](const Line& line) { return is_silent(line); });
      fail(silent ? Diagnosis{.fault = Fault::peer_lost,
                              .where = "gpurun's agent",
                              .cause = "is frozen"}
                  : std::move(*stall));
    } else if (lines_.size() > 1) {
      if (auto deadlock = roster_.find_deadlock(clock_.now(), *timeout_))
        fail(std::move(*deadlock));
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

  /// The loss of another host explains whatever else has gone wrong.
  [[nodiscard]] std::optional<Ending> ending_by_lost_host() const {
    // Agents that have given up on a frozen supervisor are not at fault.
    if (signal_ != 0 || (timeout_ && clock_.longest_gap() > *timeout_)) return std::nullopt;
    for (const Line& line : lines_) {
      const bool ended = line.channel().ended();
      if (!line.post.remote || !(line.last_words || ended || is_silent(line))) continue;
      Diagnosis loss = line.last_words.value_or(
          Diagnosis{.fault = Fault::peer_lost,
                    .cause = ended ? "the connection to it ended" : "it has fallen silent"});
      if (!loss.where.empty()) loss.cause = loss.where + ": " + loss.cause;
      loss.where = line.post.host.name;
      const std::string complaint = line.post.agent->complaint();
      if (!line.last_words && !complaint.empty()) loss.cause += " (" + complaint + ")";
      return Ending{
          .failure = {std::move(loss)},
          .trained = roster_.any_training(),
          .loss = ended && !leaving_ ? Ending::Loss::perhaps_brief : Ending::Loss::lasting};
    }
    return std::nullopt;
  }

  /// Whatever befalls the processes after the last outcome has arrived, the work is safe.
  Ending ending() {
    std::vector<Outcome> outcomes = roster_.take_outcomes();
    const bool stopped = !outcomes.empty() && outcomes.front().stopped;
    if (!outcomes.empty() && (!stopped || signal_ != 0 || !leaving_)) {
      return {.outcomes = std::move(outcomes), .signal = stopped ? signal_ : 0, .trained = true};
    }
    if (std::optional<Ending> loss = ending_by_lost_host()) return std::move(*loss);
    if (failure_.empty()) abandon("stopped for a host that shuts down");
    Ending ending{.failure = failure_, .signal = signal_, .trained = roster_.any_training()};
    const bool peer_lost = failure_.front().fault == Fault::peer_lost;
    if (const std::optional<int> rank = roster_.subject_of(failure_.front());
        rank && !(failed_rank_ && peer_lost)) {
      ending.culprit = {.rank = *rank, .stage = roster_.stage_of(*rank), .killed = killed_};
    }
    // Ranks whose Open MPI does not fit srun's PMIx each make a group of one.
    const bool apart = peer_lost || (attempt_.launcher == "srun" &&
                                     failure_.front().fault == Fault::missing_resource);
    ending.unjoined = lines_.size() > 1 && apart && !killed_ && !roster_.all_ready() &&
                      (!ending.culprit || ending.culprit->stage == Stage::joining);
    return ending;
  }

  const Attempt& attempt_;
  const SignalQueue& signals_;
  RunListener& listener_;
  Roster roster_;
  std::vector<Line> lines_;

  AwakeClock clock_;
  std::optional<Time> timeout_;
  Time pulsed_{};
  std::optional<Time> end_by_;  ///< Set once the result is known.

  int signal_ = 0;
  bool leaving_ = false;  ///< The workers were stopped for a host that shuts down.
  bool launcher_ended_ = false;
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

Ending supervise(const Attempt& attempt, const SignalQueue& signals, RunListener& listener) {
  return Supervisor(attempt, signals, listener).run();
}

}  // namespace gpurun
