#include "runner/supervise/event_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text/error_text.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

// Losing the work is worse than a late clean-up, so the agent is never quick to give up.
constexpr auto kLeastAgentTimeout = 3s;
// `timeout` and `sudo` deliver one signal twice, which is not a second Ctrl-C.
constexpr auto kEcho = 50ms;

}  // namespace

EventLoop::EventLoop(const std::vector<AttemptHost>& hosts, std::chrono::milliseconds grace,
                     std::optional<std::chrono::milliseconds> timeout, const SignalQueue& signals,
                     AttemptListener& listener)
    : grace_(grace), timeout_(timeout), signals_(signals), listener_(listener) {
  for (const AttemptHost& host : hosts) links_.push_back({host});
}

AttemptResult EventLoop::run() {
  launch();
  while (!end_by_ || now() < *end_by_) {
    wait();
    for (HostLink& link : links_) take_frames(link);
    for (const int signal : signals_.take()) on_signal(signal);
    check_deadlines();
    listener_.tick();
  }
  AttemptResult ended = result();
  // Another attempt may follow, which is to find the GPUs still held.
  const auto stays = [&](const HostLink& link) {
    return link.host.has_lease && ended.signal == 0 && !is_silent(link) && !link.last_error;
  };
  for (const HostLink& link : links_) {
    stays(link) ? link.host.agent->start_over() : link.host.agent->hang_up();
  }
  for (const HostLink& link : links_) {
    if (stays(link)) {
      link.host.agent->await_new_start();
    } else {
      link.host.agent->close(is_silent(link) ? 0ms : std::chrono::milliseconds(kExitTimeout));
    }
  }
  return ended;
}

void EventLoop::launch() {
  std::optional<std::int64_t> timeout_ms;
  if (timeout_) {
    timeout_ms = std::max<std::chrono::milliseconds>(*timeout_, kLeastAgentTimeout).count();
  }
  for (std::size_t index = 0; index < links_.size(); ++index) {
    const HostLink& link = links_[index];
    link.channel().send(start_message(index, timeout_ms));
    if (!link.host.sampling.uuids.empty()) link.channel().send(encode(link.host.sampling));
  }
  listener_.launched();
  for (HostLink& link : links_) {
    if (const int signal = link.host.agent->signal()) on_agents_signal(link, signal);
  }
}

void EventLoop::tell_agents(const Frame& frame) const {
  for (const HostLink& link : links_) link.channel().send(frame);
}

void EventLoop::wait() {
  if (now() - heartbeat_sent_ >= kHeartbeatInterval) {
    heartbeat_sent_ = now();
    tell_agents(encode(KeepAlive{}));
  }
  std::vector<pollfd> watched;
  signals_.watch(watched);
  for (const HostLink& link : links_) link.channel().watch(watched);
  listener_.watch(watched);
  watch(watched);
  wait_for(watched, kHeartbeatInterval);
  clock_.tick();
}

void EventLoop::take_frames(HostLink& link) {
  for (Frame& frame : link.channel().exchange()) {
    link.heard = now();
    if (frame.holds<Sampled>()) {
      listener_.sampled(decode<Sampled>(std::move(frame)).samples);
    } else if (frame.holds<Signalled>()) {
      on_agents_signal(link, decode<Signalled>(std::move(frame)).signal);
    } else if (!frame.holds<KeepAlive>()) {
      if (frame.holds<Failed>() && frame.rank == kNoRank && link.host.remote) {
        link.last_error = decode<Failed>(frame).diagnoses.at(0);
      }
      on_frame(link, std::move(frame));
    }
  }
  if (link.channel().take_transit()) {
    link.heard = now();
    reset_silence();
  }
}

void EventLoop::on_signal(int signal) {
  if (passes_on(signal, false)) return;
  if (signal == SIGTSTP) {
    suspend();
  } else if (signal_ == 0) {
    stop_workers(signal);
  } else if (signal == SIGINT && now() - signalled_ > kEcho) {
    abandon("stopped at once, without waiting for a checkpoint");
  }
}

void EventLoop::on_agents_signal(HostLink& link, int signal) {
  if (signal_ != 0 || passes_on(signal, true)) return;
  if (!link.host.may_leave || signal != SIGTERM) {
    stop_workers(signal);
    return;
  }
  link.last_error = {.fault = Fault::peer_lost,
                     .cause = "its agent got SIGTERM, as when a host shuts down"};
  stop_for_other_hosts();
}

void EventLoop::stop_for_other_hosts() {
  if (!std::exchange(leaving_, true)) stop_workers(0);
}

void EventLoop::stop_workers(int signal) {
  signal_ = signal;
  signalled_ = graced_ = now();
  if (end_by_) {
    end_within(0s);
  } else {
    ask_to_stop(signal);
  }
}

/// The workers are out of the terminal's reach, so Ctrl-Z is passed on to them.
void EventLoop::suspend() const {
  tell_agents(encode(Suspend{}));
  for (const HostLink& link : links_) link.channel().flush(kExitTimeout);
  SignalQueue::raise_with_default_action(SIGTSTP);
  tell_agents(encode(KeepAlive{}));
}

bool EventLoop::is_silent(const HostLink& link) const {
  return timeout_ && now() - link.heard > *timeout_ / 2;
}

/// An agent that gives up on a frozen supervisor finds the pipe too full to say so.
Diagnosis EventLoop::explain_lost_agent() const {
  Diagnosis lost{
      .fault = Fault::peer_lost, .where = "gpurun's agent", .cause = "ended unexpectedly"};
  if (timeout_ && clock_.longest_gap() > *timeout_) {
    lost.cause = "ended the workers, since gpurun had fallen silent";
    lost.remedy = "to pause a run use Ctrl-Z, which is SIGTSTP, and not SIGSTOP";
  }
  return lost;
}

void EventLoop::check_deadlines() {
  for (const HostLink& link : links_) {
    if (link.channel().ended()) fail(explain_lost_agent());
  }
  if (end_by_) return;
  if ((signal_ != 0 || leaving_) && now() - graced_ > grace_) {
    abandon(fmt::format("the workers did not stop within {:g} s, and were killed",
                        std::chrono::duration<double>(grace_).count()),
            "raise recovery.grace");
  }
  check_workers();
}

void EventLoop::abandon(std::string cause, std::string remedy) {
  fail({.fault = Fault::peer_lost, .cause = std::move(cause), .remedy = std::move(remedy)});
}

void EventLoop::end_within(Time time) {
  end_by_ = std::min(end_by_.value_or(Time::max()), now() + time);
}

std::optional<AttemptResult> EventLoop::result_of_lost_host() const {
  // Agents that have given up on a frozen supervisor are not at fault.
  if (signal_ != 0 || (timeout_ && clock_.longest_gap() > *timeout_)) return std::nullopt;
  for (const HostLink& link : links_) {
    const bool ended = link.channel().ended();
    if (!link.host.remote || !(link.last_error || ended || is_silent(link))) continue;
    Diagnosis loss = link.last_error.value_or(
        Diagnosis{.fault = Fault::peer_lost,
                  .cause = ended ? "the connection to it ended" : "it has fallen silent"});
    loss.cause = with_place(loss);
    loss.where = link.host.plan.name;
    const std::string last_error_line = link.host.agent->last_error_line();
    if (!link.last_error && !last_error_line.empty()) loss.cause += " (" + last_error_line + ")";
    return AttemptResult{.failure = {std::move(loss)},
                         .loss = ended && !leaving_ ? AttemptResult::Loss::perhaps_brief
                                                    : AttemptResult::Loss::lasting};
  }
  return std::nullopt;
}

}  // namespace gpurun
