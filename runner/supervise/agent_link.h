#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/data_messages.h"
#include "runner/agent/gpu_messages.h"
#include "runner/agent/program_messages.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"

namespace gpurun {

/// The supervisor's end of one agent. When it goes, so do the agent, every process that the agent
/// started and their files; on this host even if the agent itself is dead or frozen. An agent that
/// is gone or silent is an Error of `Fault::peer_lost`.
class AgentLink {
 public:
  /// An agent on another host, which `command` reaches by ssh or srun.
  struct Remote {
    std::string host;
    std::chrono::seconds patience;  ///< For its greeting, counted from the start.
  };

  /// Starts the agent, which probes its host while the caller does other work. A link on this host
  /// ends all that this process starts after it.
  explicit AgentLink(const Command& command, std::optional<Remote> remote = {});
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  /// It is called at least once a pulse during the waits below, and may throw to end them.
  void while_waiting(std::function<void()> check) { check_ = std::move(check); }

  /// Waits for it the first time, under a deadline.
  [[nodiscard]] const Greeting& greeting();
  /// Starts a survey of the host's GPUs, which runs while the caller does other work.
  void request_survey(SurveyRequest request);
  /// Waits for the answer, for as long as the agent shows that it is alive.
  [[nodiscard]] const GpuSurvey& survey();
  /// Has the host look for the data, or prepare it.
  void request_supply(Supply supply);
  /// Waits like `survey`. If the host cannot do that, `wanted` gets its reason and `store` is sent.
  [[nodiscard]] const Supplied& supplied(const std::filesystem::path& store,
                                         const std::function<void(const std::string&)>& wanted);
  /// These ask as in program_messages.h, and wait like `survey`.
  [[nodiscard]] Inspected inspect(ProgramLaunch launch);
  [[nodiscard]] int reserve_port(int wish);

  [[nodiscard]] Channel& channel() { return *channel_; }
  /// A stop signal that the agent has passed on during those waits, or 0.
  [[nodiscard]] int signal() const { return signal_; }
  /// The last line that ssh or srun has complained in; may be empty.
  [[nodiscard]] std::string complaint();
  /// The order to clean up, which lets several agents do so at once.
  void hang_up() { channel_.reset(); }
  /// Ends it all now. `patience` is the time that the agent gets to do so itself.
  void close(std::chrono::milliseconds patience);

 private:
  AgentLink(const Command& command, std::optional<Remote> remote, Pipe to_agent, Pipe from_agent);
  /// Waits at most a pulse for the agent's answers. Returns whether it said anything.
  bool listen();
  void await(const char* activity, const std::function<bool()>& done);
  [[nodiscard]] Frame ask(Frame request, const char* activity);
  [[noreturn]] void lose(const std::string& cause);

  std::optional<Remote> remote_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  /// Children that this process had before, such as a shell's `tee`. They are not the agent's.
  std::vector<pid_t> strangers_;
  Pipe complaints_;
  std::string complaints_end_;
  Child agent_;
  bool closed_ = false;
  int signal_ = 0;
  std::optional<Channel> channel_;
  std::function<void()> check_;
  std::optional<Greeting> greeting_;
  std::optional<GpuSurvey> survey_;
  std::optional<Wanted> wanted_;
  std::optional<Supplied> supplied_;
  std::optional<Frame> answer_;  ///< To `inspect` or `reserve_port`.
};

/// The command for an agent on this host.
[[nodiscard]] Command local_agent_command();

}  // namespace gpurun
