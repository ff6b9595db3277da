#include "runner/supervise/agent_link.h"

#include <fmt/core.h>

#include <utility>

#include "runner/agent/awake_clock.h"
#include "runner/agent/scratch_folder.h"
#include "runner/launch/descendants.h"
#include "trainer/core/version.h"
#include "trainer/protocol/messages.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kGreetingPatience{30};
constexpr std::chrono::seconds kClosingPatience{2};

}  // namespace

AgentLink::AgentLink(const Command& command) : AgentLink(command, make_pipe(), make_pipe()) {}

// The agent outlives a killed supervisor by a moment, to clean up after it.
AgentLink::AgentLink(const Command& command, Pipe to_agent, Pipe from_agent)
    : strangers_(descendants_of(::getpid())),
      agent_(command, {.input = to_agent.reader.get(),
                       .output = from_agent.writer.get(),
                       .own_session = true,
                       .dies_with_parent = false}),
      channel_(std::in_place, std::move(from_agent.reader), std::move(to_agent.writer)) {
  adopt_orphans();
}

AgentLink::~AgentLink() {
  try {
    close(kClosingPatience);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `agent_` still kills it.
  }
}

bool AgentLink::listen() {
  std::vector<pollfd> watched;
  channel_->watch(watched);
  wait_for(watched, kPulse);
  std::vector<Frame> frames = channel_->exchange();
  for (Frame& frame : frames) {
    if (frame.holds<Failed>()) throw Error(decode<Failed>(std::move(frame)).diagnoses);
    if (frame.holds<Greeting>()) {
      greeting_ = decode<Greeting>(std::move(frame));
    } else if (frame.holds<Surveyed>()) {
      survey_ = decode<Surveyed>(std::move(frame)).survey;
    }
  }
  return !frames.empty();
}

const Greeting& AgentLink::greeting() {
  for (AwakeClock clock; !greeting_; clock.tick()) {
    if (channel_->ended() || clock.now() > kGreetingPatience) {
      throw Error(Diagnosis{.fault = Fault::peer_lost,
                            .where = "gpurun's agent",
                            .cause = channel_->ended()
                                         ? "ended before it had probed the host"
                                         : fmt::format("did not probe the host within {} s",
                                                       kGreetingPatience.count())});
    }
    listen();
  }
  if (greeting_->version != version()) {
    throw Error(Diagnosis{
        .fault = Fault::missing_resource,
        .where = greeting_->host.name,
        .cause = fmt::format("its gpurun is {}, but this is {}", greeting_->version, version()),
        .remedy = "install the same release everywhere"});
  }
  return *greeting_;
}

void AgentLink::request_survey(SurveyRequest request) {
  survey_.reset();
  channel_->send(encode(std::move(request)));
}

const GpuSurvey& AgentLink::survey() {
  while (!survey_) static_cast<void>(await_survey([] { return false; }));
  return *survey_;
}

bool AgentLink::await_survey(const std::function<bool()>& give_up) {
  static_cast<void>(greeting());
  AwakeClock::Duration heard{};
  for (AwakeClock clock; !survey_; clock.tick()) {
    if (channel_->ended() || clock.now() - heard > kGreetingPatience) {
      throw Error(Diagnosis{.fault = Fault::peer_lost,
                            .where = "gpurun's agent",
                            .cause = fmt::format("{} while it tested the GPUs",
                                                 channel_->ended() ? "ended" : "fell silent")});
    }
    if (give_up()) return false;
    if (listen()) heard = clock.now();
  }
  return true;
}

void AgentLink::close(std::chrono::milliseconds patience) {
  if (!channel_) return;
  channel_.reset();  // Hanging up is the order to clean up.
  if (!agent_.wait(patience)) kill_and_reap(agent_.pid());
  // What a dead agent has left running now belongs to this process.
  kill_descendants(strangers_);
  if (greeting_) remove_if_abandoned(greeting_->site.scratch);
}

Command local_agent_command() { return {.words = {this_program().string(), "agent"}}; }

}  // namespace gpurun
