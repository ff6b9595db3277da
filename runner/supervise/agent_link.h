#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/data_messages.h"
#include "runner/agent/gpu_messages.h"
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
    std::chrono::seconds timeout;  ///< For its AgentHello, counted from the start.
  };

  /// Starts the agent, which probes its host while the caller does other work. A link on this host
  /// ends all that this process gains as children after it, unless a `Child` owns them.
  explicit AgentLink(const ProcessSpec& command, std::optional<Remote> remote = {});
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;
  ~AgentLink();

  /// It is called at least once a heartbeat during the waits below, and may throw to end them.
  void while_waiting(std::function<void()> check) { check_ = std::move(check); }

  /// Waits for it the first time, under a deadline.
  [[nodiscard]] const AgentHello& hello();
  [[nodiscard]] bool has_greeted() const { return hello_.has_value(); }
  /// The agent works on the request while the caller does other things.
  template <typename Request>
  void send(Request request) {
    channel().send(encode(std::move(request)));
  }
  /// Waits for as long as the agent shows that it is alive. `activity` is what it is asked to do,
  /// as in "tested the GPUs".
  template <typename Answer>
  [[nodiscard]] Answer receive(const char* activity) {
    await(activity, [this] { return answers_.contains(Answer::kKind); });
    return decode<Answer>(std::move(answers_.extract(answers_.find(Answer::kKind)).mapped()));
  }
  /// The latest of that kind that has come since the last call. Never waits.
  template <typename Answer>
  [[nodiscard]] std::optional<Answer> poll() {
    static_cast<void>(listen({}));
    auto found = answers_.extract(std::string(Answer::kKind));
    if (!found) return std::nullopt;
    return decode<Answer>(std::move(found.mapped()));
  }
  /// The answer to a SurveyRequest.
  [[nodiscard]] GpuSurvey survey() { return receive<Surveyed>("tested the GPUs").survey; }
  /// The answer to ProvideData. If the host cannot prepare the data, `missing` gets its reason and
  /// `store` is sent.
  [[nodiscard]] DataReady data_ready(const std::filesystem::path& store,
                                     const std::function<void(const std::string&)>& missing);

  [[nodiscard]] Channel& channel() { return *channel_; }
  /// A stop signal that the agent has passed on during those waits, or 0.
  [[nodiscard]] int signal() const { return signal_; }
  /// The last line that ssh or srun has complained in; may be empty.
  [[nodiscard]] std::string last_error_line();
  /// The order to clean up, which lets several agents do so at once.
  void hang_up() { channel_.reset(); }
  /// Ends it all now. `timeout` is the time that the agent gets to do so itself.
  void close(std::chrono::milliseconds timeout);
  [[nodiscard]] bool is_closed() const { return closed_; }
  /// In place of `hang_up`, for an agent whose lease must last: it is told to StartOver.
  void start_over();
  /// In place of `close`: waits until it has. If it does not, the link is closed.
  void await_new_start();

 private:
  AgentLink(const ProcessSpec& command, std::optional<Remote> remote, Pipe to_agent,
            Pipe from_agent);
  /// Takes the agent's answers. Returns whether it said anything.
  bool listen(std::chrono::milliseconds timeout = kHeartbeatInterval);
  void await(const char* activity, const std::function<bool()>& done);
  [[noreturn]] void lose(const std::string& cause);

  std::optional<Remote> remote_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  /// Children that this process had before, such as a shell's `tee`. They are not the agent's.
  std::vector<pid_t> strangers_;
  Pipe errors_;
  std::string errors_end_;
  Child agent_;
  bool closed_ = false;
  bool starting_over_ = false;  ///< All before the next AgentHello is of the past.
  int signal_ = 0;
  std::optional<Channel> channel_;
  std::function<void()> check_;
  std::optional<AgentHello> hello_;
  std::map<std::string, Frame, std::less<>> answers_;  ///< The latest of each kind, until taken.
};

/// The command for an agent on this host.
[[nodiscard]] ProcessSpec local_agent_command();

}  // namespace gpurun
