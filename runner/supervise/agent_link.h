#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "runner/agent/agent_messages.h"
#include "runner/agent/gpu_messages.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"
#include "trainer/protocol/channel.h"

namespace gpurun {

/// The supervisor's end of one agent. When it goes, so do the agent, every process that the agent
/// started and their files, even if the agent itself is dead or frozen.
class AgentLink {
 public:
  /// Starts the agent, which probes its host while the caller does other work.
  explicit AgentLink(const Command& command);
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  /// Waits for it the first time, under a deadline.
  [[nodiscard]] const Greeting& greeting();
  /// Starts a survey of the host's GPUs, which runs while the caller does other work.
  void request_survey(SurveyRequest request);
  /// Waits for the answer, for as long as the agent shows that it is alive.
  [[nodiscard]] const GpuSurvey& survey();
  /// The same wait, until `give_up`, which is asked once a pulse. Returns whether the answer came.
  [[nodiscard]] bool await_survey(const std::function<bool()>& give_up);
  [[nodiscard]] Channel& channel() { return *channel_; }
  /// Ends it all now. `patience` is the time that the agent gets to do so itself.
  void close(std::chrono::milliseconds patience);

 private:
  AgentLink(const Command& command, Pipe to_agent, Pipe from_agent);
  /// Waits at most a pulse for the agent's answers. Returns whether it said anything.
  bool listen();

  /// Children that this process had before, such as a shell's `tee`. They are not the run's.
  std::vector<pid_t> strangers_;
  Child agent_;
  std::optional<Channel> channel_;
  std::optional<Greeting> greeting_;
  std::optional<GpuSurvey> survey_;
};

/// The command for an agent on this host.
[[nodiscard]] Command local_agent_command();

}  // namespace gpurun
