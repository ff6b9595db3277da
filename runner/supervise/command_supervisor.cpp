#include "runner/supervise/command_supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runner/supervise/command_workers.h"
#include "runner/supervise/event_loop.h"
#include "runner/supervise/exit_text.h"
#include "runner/supervise/framework_errors.h"
#include "runner/supervise/rendezvous/rendezvous.h"
#include "runner/supervise/stop_signals.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

// Python closes its connections well before it exits, so a worker that misses it may end first.
constexpr auto kTimeForTheCause = 3s;
// Slurm and systemd signal all processes of a job, and a worker's death may overtake gpurun's own.
constexpr auto kTimeForTheSignal = 200ms;
constexpr std::chrono::milliseconds kHostSilence = 60s;
constexpr std::chrono::milliseconds kLeastHostSilence = 5s;
constexpr auto kWaitForOtherNodes = 300s;

/// On this host alone, a death closes the pipes, so no limit is needed unless one is asked for.
std::optional<std::chrono::milliseconds> silence_allowed(const CommandAttempt& attempt) {
  if (const auto stall = attempt.recovery.stall_timeout) return std::max(*stall, kLeastHostSilence);
  const auto is_remote = [](const AttemptHost& host) { return host.remote.has_value(); };
  if (std::ranges::any_of(attempt.hosts, is_remote)) return kHostSilence;
  return std::nullopt;
}

class CommandSupervisor final : public EventLoop {
 public:
  CommandSupervisor(const CommandAttempt& attempt, const SignalQueue& signals,
                    AttemptListener& listener)
      : EventLoop(attempt.hosts, attempt.recovery.grace, silence_allowed(attempt), signals,
                  listener),
        attempt_(attempt) {
    for (std::size_t i = 0; i < attempt.hosts.size(); ++i) {
      const std::string host = attempt.names_hosts ? " on " + attempt.hosts[i].plan.name : "";
      for (const ProcessSpec& worker : attempt.launches[i].workers) {
        states_.expect(worker.rank, fmt::format("rank {}{}", worker.rank, host));
      }
    }
  }

 private:
  [[nodiscard]] AttemptResult result() override {
    if (!regroup_.empty() && !failure_) {
      return {.signal = stop_signal(), .regroup = stop_signal() == 0 ? regroup_ : ""};
    }
    // All the work is done, whatever has happened since.
    if (done_at_ && !failure_) return {};
    if (std::optional<AttemptResult> loss = result_of_lost_host()) {
      loss->kind = "host_lost";
      loss->code = 1;
      return std::move(*loss);
    }
    if (!failure_) return {.signal = stop_signal()};
    using Retry = AttemptResult::Retry;
    return {.failure = {failure_->diagnosis},
            .signal = stop_signal(),
            .retry = failure_->lasting ? Retry::never : Retry::counted,
            .kind = failure_->kind,
            .rank = failure_->rank,
            .code = failure_->code};
  }

  [[nodiscard]] Frame start_message(std::size_t index,
                                    std::optional<std::int64_t> timeout_ms) const override {
    return encode(StartCommand{.launch = attempt_.launches[index],
                               .timeout_ms = timeout_ms,
                               .activity = attempt_.recovery.stall_timeout.has_value()});
  }

  void watch(std::vector<pollfd>& watched) const override {
    if (attempt_.others != nullptr) attempt_.others->watch(watched);
  }

  bool passes_on(int signal, bool from_agent) override {
    if (!is_passed_on(signal, attempt_.stop_signals)) return false;
    // Slurm may send one signal to every agent, with or without the supervisor.
    const bool echo = passed_ && passed_->signal == signal && now() - passed_->time < 1s &&
                      (from_agent || passed_->from_agent);
    if (echo) return true;
    passed_ = {.signal = signal, .from_agent = from_agent, .time = now()};
    for (std::size_t i = 0; i < links().size(); ++i) {
      for (const ProcessSpec& worker : attempt_.launches[i].workers) {
        links()[i].channel().send(encode(SendSignal{signal}, worker.rank));
      }
    }
    return true;
  }

  void ask_to_stop(int signal) override {
    if (!told_at_) failure_.reset();
    if (signal != 0 && !states_.all_ended()) listener().stopping(signal);
    const int got = signal != 0 ? signal : SIGTERM;
    if (!told_at_) tell_workers(attempt_.recovery.signal != 0 ? attempt_.recovery.signal : got);
    if (attempt_.others == nullptr || (done_at_ && regroup_.empty())) return;
    attempt_.others->tell({.diagnosis = {.fault = Fault::peer_lost,
                                         .where = attempt_.others->own_name(),
                                         .cause = "was stopped by " + signal_name(got)},
                           .kind = "node_lost",
                           .code = 128 + got,
                           .lasting = true});
  }

  void tell_workers(int signal) {
    told_at_ = now();
    tell_agents(encode(SendSignal{signal}));
  }

  void on_frame(HostLink& /*line*/, Frame frame) override {
    const int rank = frame.rank;
    if (frame.holds<Output>()) {
      on_output(rank, Stream::output, decode<Output>(std::move(frame)).text);
    } else if (frame.holds<ErrorOutput>()) {
      on_output(rank, Stream::errors, decode<ErrorOutput>(std::move(frame)).text);
    } else if (frame.holds<WorkerActivity>()) {
      states_.sampled(rank, decode<WorkerActivity>(std::move(frame)), now());
    } else if (frame.holds<Hello>()) {
      const int pid = decode<Hello>(std::move(frame)).pid;
      states_.started(rank, pid);
      listener().worker_started(rank, pid);
    } else if (frame.holds<Exited>()) {
      on_exit(rank, decode<Exited>(std::move(frame)));
    } else {
      ensure(frame.holds<Failed>(), "the supervisor knows every message that it is sent");
      Diagnosis failure = decode<Failed>(std::move(frame)).diagnoses.at(0);
      if (failure.fault == Fault::missing_resource && failure.remedy.empty()) {
        failure.remedy =
            "a script's first line must name an interpreter that exists, as in "
            "#!/bin/sh, with no carriage return; or put the interpreter first";
      }
      fail(std::move(failure));
    }
  }

  void on_output(int rank, Stream stream, const std::string& text) {
    states_.wrote(rank, text, now());
    listener().output(rank, stream, text);
  }

  void on_exit(int rank, const Exited& exited) {
    states_.ended(rank);
    listener().worker_ended(rank, exited.status);
    if (exited.status == ExitStatus{} || told_at_) return;
    CommandFailure failure = states_.explain_exit(rank, exited);
    const int signal = exited.status.signal;
    Time doubt = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGUSR1
                     ? Time(kTimeForTheSignal)
                     : Time();
    if (failure.kind == kPeerLost) doubt = kTimeForTheCause;
    consider(std::move(failure), doubt);
  }

  /// The first failure stands, unless it only shows the loss of a peer and another follows in time.
  void consider(CommandFailure failure, Time doubt = {}) {
    if (failure_ && (told_at_ || failure_->kind != kPeerLost || failure.kind == kPeerLost)) return;
    failure_ = std::move(failure);
    certain_at_ = now() + doubt;
  }

  void fail(Diagnosis diagnosis) override {
    const int code = exit_code(diagnosis.fault);
    const std::string kind(name_of(diagnosis.fault));
    if (!failure_) failure_ = {.diagnosis = std::move(diagnosis), .kind = kind, .code = code};
    // This is about the node and not the program, so an elastic job is better off without it.
    if (is_elastic()) failure_->lasting = true;
    if (attempt_.others != nullptr) attempt_.others->tell(*failure_);
    end_within(0s);
  }

  void reset_silence() override { states_.reset_silence(now()); }

  void check_workers() override {
    if (const bool behind = listener().is_behind(); std::exchange(throttled_, behind) != behind) {
      tell_agents(encode(Throttle{behind}));
    }
    if (throttled_) reset_silence();
    if (attempt_.others != nullptr) hear_others();
    check_silence();
    if (failure_ && !told_at_) act_on_failure();
    if (told_at_) {
      await_stop(now() - *told_at_);
    } else if (!failure_ && states_.all_ended()) {
      await_other_nodes();
    }
  }

  [[nodiscard]] bool is_elastic() const {
    return attempt_.others != nullptr && attempt_.others->is_elastic();
  }

  void hear_others() {
    const Rendezvous::News& news = attempt_.others->take_news();
    settled_ = news.settled;
    if (stop_signal() != 0) return;
    if (news.failure && news.failure->lasting && is_elastic()) {
      failure_ = news.failure;
      certain_at_ = now();
    } else if (news.failure && !told_at_) {
      consider(*news.failure);
    } else if (!news.regroup.empty() && regroup_.empty()) {
      // Workers fail when they lose a peer, in more ways than can be recognised.
      failure_.reset();
      regroup_ = news.regroup;
      listener().regrouping(regroup_);
      if (!told_at_) tell_workers(SIGTERM);
    }
  }

  /// The workers were told to stop that long ago. After a signal, the loop minds the grace.
  void await_stop(Time waited) {
    const bool overdue = (failure_ || !regroup_.empty()) && waited > attempt_.recovery.grace;
    if (!states_.all_ended() && !overdue) return;
    if (is_elastic()) {
      attempt_.others->tell_halted();
      // Node 0 has yet to say whether the failure stands, which takes the other nodes' stop too.
      const bool may_change = !settled_ && stop_signal() == 0;
      if (may_change && waited < attempt_.recovery.grace + kWaitForOtherNodes) {
        if (overdue && !std::exchange(killed_, true)) tell_agents(encode(SendSignal{SIGKILL}));
        return;
      }
    }
    end_within(0s);
  }

  void check_silence() {
    const auto allowed = silence_allowed(attempt_);
    if (!allowed) return;
    // Behind a frozen agent every worker seems frozen, and no signal reaches them.
    const Time unheard = now() - std::ranges::min_element(links(), {}, &HostLink::heard)->heard;
    if (unheard > *allowed) {
      fail({.fault = Fault::peer_lost, .where = "gpurun's agent", .cause = "is frozen"});
    }
    const auto timeout = attempt_.recovery.stall_timeout;
    if (!timeout || failure_ || told_at_ || unheard > *timeout / 2) return;
    if (auto stall = states_.find_stall(now(), *timeout)) consider(std::move(*stall));
  }

  void act_on_failure() {
    const bool nobody_left = states_.all_ended() && attempt_.others == nullptr;
    if (!failure_ || (now() < certain_at_ && !(nobody_left && failure_->kind == kPeerLost))) return;
    if (attempt_.others != nullptr && !settled_) attempt_.others->tell(*failure_);
    if (!states_.all_ended()) listener().failing(failure_->diagnosis);
    tell_workers(SIGTERM);
  }

  /// A failure there would start this node's workers again too.
  void await_other_nodes() {
    if (!done_at_) {
      done_at_ = now();
      if (attempt_.others != nullptr) attempt_.others->tell_done();
    }
    if (attempt_.others == nullptr || attempt_.others->all_done() ||
        now() - *done_at_ > kWaitForOtherNodes) {
      end_within(0s);
    }
  }

  struct Passed {
    int signal = 0;
    bool from_agent = false;
    Time time{};
  };

  const CommandAttempt& attempt_;
  CommandWorkers states_;
  std::optional<CommandFailure> failure_;
  Time certain_at_{};             ///< Until then, `failure_` may turn out to be an effect.
  std::optional<Time> told_at_;   ///< When the workers were told to stop.
  std::optional<Time> done_at_;   ///< When all had ended well, unasked.
  std::optional<Passed> passed_;  ///< The last signal that was passed on.
  std::string regroup_;           ///< As in `AttemptResult`.
  bool settled_ = false;          ///< As in `Rendezvous::News`.
  bool killed_ = false;
  bool throttled_ = false;
};

}  // namespace

AttemptResult supervise_command(const CommandAttempt& attempt, const SignalQueue& signals,
                                AttemptListener& listener) {
  return CommandSupervisor(attempt, signals, listener).run();
}

}  // namespace gpurun
