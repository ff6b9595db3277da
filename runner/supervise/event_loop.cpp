#include "runner/supervise/event_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text/error_text.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

// Losing the work is worse than a late clean-up, so the agent is never quick to give up.
constexpr auto kLeastAgentPatience = 3s;
// `timeout` and `sudo` deliver one signal twice, which is not a second Ctrl-C.
constexpr auto kEcho = 50ms;

}  // namespace

EventLoop::EventLoop(const std::vector<Post>& posts, std::chrono::milliseconds grace,
                     std::optional<std::chrono::milliseconds> timeout, const SignalQueue& signals,
                     AttemptListener& listener)
    : grace_(grace), timeout_(timeout), signals_(signals), listener_(listener) {
  for (const Post& post : posts) lines_.push_back({post});
}

void EventLoop::run() {
  launch();
  while (!end_by_ || now() < *end_by_) {
    wait();
    for (Line& line : lines_) take_frames(line);
    for (const int signal : signals_.take()) on_signal(signal);
    check_deadlines();
    listener_.tick();
  }
}

void EventLoop::close() {
  for (const Line& line : lines_) line.post.agent->hang_up();
  for (const Line& line : lines_) {
    line.post.agent->close(is_silent(line) ? 0ms : std::chrono::milliseconds(kLastWords));
  }
}

void EventLoop::launch() {
  std::optional<std::int64_t> patience_ms;
  if (timeout_) {
    patience_ms = std::max<std::chrono::milliseconds>(*timeout_, kLeastAgentPatience).count();
  }
  for (std::size_t index = 0; index < lines_.size(); ++index) {
    const Line& line = lines_[index];
    line.channel().send(start_order(index, patience_ms));
    if (!line.post.sampling.uuids.empty()) line.channel().send(encode(line.post.sampling));
  }
  listener_.launched();
  for (Line& line : lines_) {
    if (const int signal = line.post.agent->signal()) on_agents_signal(line, signal);
  }
}

void EventLoop::tell_agents(const Frame& frame) const {
  for (const Line& line : lines_) line.channel().send(frame);
}

void EventLoop::wait() {
  if (now() - pulsed_ >= kPulse) {
    pulsed_ = now();
    tell_agents(encode(Pulse{}));
  }
  std::vector<pollfd> watched;
  signals_.watch(watched);
  for (const Line& line : lines_) line.channel().watch(watched);
  watch(watched);
  wait_for(watched, kPulse);
  clock_.tick();
}

void EventLoop::take_frames(Line& line) {
  for (Frame& frame : line.channel().exchange()) {
    line.heard = now();
    if (frame.holds<Sampled>()) {
      listener_.sampled(decode<Sampled>(std::move(frame)).samples);
    } else if (frame.holds<Signalled>()) {
      on_agents_signal(line, decode<Signalled>(std::move(frame)).signal);
    } else if (!frame.holds<Pulse>()) {
      if (frame.holds<Failed>() && frame.rank == kNoRank && line.post.remote) {
        line.last_words = decode<Failed>(frame).diagnoses.at(0);
      }
      on_frame(line, std::move(frame));
    }
  }
  if (line.channel().take_transit()) {
    line.heard = now();
    excuse_workers();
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

void EventLoop::on_agents_signal(Line& line, int signal) {
  if (signal_ != 0 || passes_on(signal, true)) return;
  if (!line.post.may_leave || signal != SIGTERM) {
    stop_workers(signal);
    return;
  }
  line.last_words = {.fault = Fault::peer_lost,
                     .cause = "its agent got SIGTERM, as when a host shuts down"};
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
  for (const Line& line : lines_) line.channel().flush(kLastWords);
  SignalQueue::raise_with_default_action(SIGTSTP);
  tell_agents(encode(Pulse{}));
}

bool EventLoop::is_silent(const Line& line) const {
  return timeout_ && now() - line.heard > *timeout_ / 2;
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
  for (const Line& line : lines_) {
    if (line.channel().ended()) fail(explain_lost_agent());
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

std::optional<AttemptResult> EventLoop::ending_by_lost_host() const {
  // Agents that have given up on a frozen supervisor are not at fault.
  if (signal_ != 0 || (timeout_ && clock_.longest_gap() > *timeout_)) return std::nullopt;
  for (const Line& line : lines_) {
    const bool ended = line.channel().ended();
    if (!line.post.remote || !(line.last_words || ended || is_silent(line))) continue;
    Diagnosis loss = line.last_words.value_or(
        Diagnosis{.fault = Fault::peer_lost,
                  .cause = ended ? "the connection to it ended" : "it has fallen silent"});
    loss.cause = with_place(loss);
    loss.where = line.post.host.name;
    const std::string complaint = line.post.agent->complaint();
    if (!line.last_words && !complaint.empty()) loss.cause += " (" + complaint + ")";
    return AttemptResult{.failure = {std::move(loss)},
                         .loss = ended && !leaving_ ? AttemptResult::Loss::perhaps_brief
                                                    : AttemptResult::Loss::lasting};
  }
  return std::nullopt;
}

}  // namespace gpurun
