#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/agent/loop_clock.h"
#include "runner/launch/signal_queue.h"
#include "runner/supervise/attempt.h"

namespace gpurun {

/// The supervisor's one event loop: the agents and their loss, signals, the grace after one, and
/// the deadline for the end. What a worker is, and what its messages mean, is left to a subclass.
class EventLoop {
 public:
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  virtual ~EventLoop() = default;

  /// Starts the workers and sees them to their end. When it returns, the agents are closed or have
  /// started over, and no process of the attempt is left on a host that can be reached.
  [[nodiscard]] AttemptResult run();

 protected:
  using Time = LoopClock::Duration;

  /// For workers to exit once the result is known, and for the rest of their logs to arrive.
  static constexpr std::chrono::seconds kExitTimeout{2};

  /// What the supervisor knows of one host's agent.
  struct HostLink {
    const AttemptHost& host;
    Time heard{};
    std::optional<Diagnosis> last_error;  ///< The agent's own error, or the signal that it got.

    [[nodiscard]] Channel& channel() const { return host.agent->channel(); }
  };

  /// `timeout` is the silence that the supervisor and an agent allow each other.
  EventLoop(const std::vector<AttemptHost>& hosts, std::chrono::milliseconds grace,
            std::optional<std::chrono::milliseconds> timeout, const SignalQueue& signals,
            AttemptListener& listener);

  /// Once the loop is over, and before the agents are closed.
  [[nodiscard]] virtual AttemptResult result() = 0;
  /// For the agent of `hosts[index]`.
  [[nodiscard]] virtual Frame start_message(std::size_t index,
                                            std::optional<std::int64_t> timeout_ms) const = 0;
  /// With no signal, they stop so that the run can go on with other hosts.
  virtual void ask_to_stop(int signal) = 0;
  virtual void on_frame(HostLink& link, Frame frame) = 0;
  /// The workers' messages are held up on the way, so their silence until now does not count.
  virtual void reset_silence() = 0;
  /// On each turn, until the result is known.
  virtual void check_workers() = 0;
  /// Whether the signal is no order to stop, and has been dealt with.
  virtual bool passes_on(int /*signal*/, bool /*from_agent*/) { return false; }
  virtual void watch(std::vector<pollfd>& /*watched*/) const {}
  /// The first cause stands.
  virtual void fail(Diagnosis diagnosis) = 0;

  void abandon(std::string cause, std::string remedy = "");
  void end_within(Time time);
  /// Tells the workers to stop, so that the run can go on with fewer or more.
  void stop_for_other_hosts();
  /// Workers that were told to stop are saving their work, so their time starts again.
  void renew_grace() { graced_ = now(); }
  void tell_agents(const Frame& frame) const;

  [[nodiscard]] const std::vector<HostLink>& links() const { return links_; }
  [[nodiscard]] AttemptListener& listener() const { return listener_; }
  [[nodiscard]] Time now() const { return clock_.now(); }
  /// The one that has told the run to stop, or 0.
  [[nodiscard]] int stop_signal() const { return signal_; }
  /// Whether the workers were stopped for other hosts.
  [[nodiscard]] bool leaving() const { return leaving_; }
  /// Whether the result is known.
  [[nodiscard]] bool is_ending() const { return end_by_.has_value(); }
  [[nodiscard]] bool is_silent(const HostLink& link) const;
  /// The loss of another host explains whatever else has gone wrong.
  [[nodiscard]] std::optional<AttemptResult> result_of_lost_host() const;

 private:
  void launch();
  void wait();
  void take_frames(HostLink& link);
  void on_signal(int signal);
  void on_agents_signal(HostLink& link, int signal);
  void stop_workers(int signal);
  void suspend() const;
  void check_deadlines();
  [[nodiscard]] Diagnosis explain_lost_agent() const;

  std::vector<HostLink> links_;
  std::chrono::milliseconds grace_;
  std::optional<std::chrono::milliseconds> timeout_;
  const SignalQueue& signals_;
  AttemptListener& listener_;

  LoopClock clock_;
  Time heartbeat_sent_{};
  std::optional<Time> end_by_;  ///< Set once the result is known.
  int signal_ = 0;
  bool leaving_ = false;
  Time signalled_{};
  Time graced_{};
};

}  // namespace gpurun
