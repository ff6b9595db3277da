#include "runner/agent/agent.h"

#include <pwd.h>
#include <termios.h>

#include <cstdlib>
#include <list>
#include <span>
#include <utility>

#include "common/core/error.h"
#include "common/core/version.h"
#include "common/protocol/agent_socket.h"
#include "common/protocol/channel.h"
#include "common/protocol/messages.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/command_handler.h"
#include "runner/agent/data_handler.h"
#include "runner/agent/gpu_handler.h"
#include "runner/agent/loop_clock.h"
#include "runner/agent/rank_wrapper.h"
#include "runner/agent/scratch_folder.h"
#include "runner/agent/watched_child.h"
#include "runner/devices/system_file.h"
#include "runner/launch/executables.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/process_tree.h"
#include "runner/launch/signal_queue.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostBacklog = std::size_t{16} << 20U;

/// A trainer, which has a rank once it has said Hello; a rank wrapper; or mpirun's relay.
struct Connection {
  Channel channel;
  int rank = kNoRank;
  int wraps = kNoRank;
  bool answered = false;  ///< The wrapper has its command.
};

class Agent {
 public:
  Agent(Channel& supervisor, const SignalQueue& signals, GpuLease& lease)
      : supervisor_(supervisor),
        signals_(signals),
        lease_(lease),
        site_{.gpurun = this_program(), .scratch = scratch_.path()},
        listener_(listen_at(site_.socket())),
        gpus_(lease),
        command_(site_.scratch) {
    adopt_orphans();
  }
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // The processes go before their folder, or they could fill it again.
  ~Agent() { kill_descendants(); }

  /// Returns whether it was told to start over.
  bool serve() {
    supervisor_.send(
        encode(AgentHello{.version = std::string(version()),
                          .host = probe_host(),
                          .site = site_,
                          .ssh_connection = std::string(own_variable("SSH_CONNECTION"))}));
    while (!supervisor_.ended()) {
      wait();
      for (const int signal : signals_.take()) {
        // Slurm and systemd send it to the workers too.
        if (signal == SIGTERM) command_.expect_stop();
        if (signal != SIGCHLD) supervisor_.send(encode(Signalled{signal}));
      }
      for (Frame& frame : supervisor_.exchange()) {
        if (frame.holds<StartOver>()) return true;
        handle(std::move(frame));
      }
      if (supervisor_.take_transit()) heard_ = clock_.now();
      if (!is_congested()) report();
      for (Frame& frame : gpus_.take_news()) supervisor_.send(std::move(frame));
      if (std::optional<Frame> frame = data_.take_news()) supervisor_.send(std::move(*frame));
      answer_wrappers();
      keep_time();
    }
    return false;
  }

 private:
  /// Workers are then left to wait, so that checkpoints cannot pile up behind a slow link.
  [[nodiscard]] bool is_congested() const { return supervisor_.backlog_bytes() > kMostBacklog; }

  void wait() {
    std::vector<pollfd> watched;
    signals_.watch(watched);
    supervisor_.watch(watched);
    gpus_.watch(watched);
    data_.watch(watched);
    if (!is_congested()) {
      watched.push_back({.fd = listener_.get(), .events = POLLIN});
      for (const WatchedChild& child : children_) child.watch(watched);
      command_.watch(watched);
      for (const Connection& connection : connections_) connection.channel.watch(watched);
    }
    wait_for(watched, kHeartbeatInterval);
    clock_.tick();
  }

  void handle(Frame frame) {
    heard_ = clock_.now();
    if (std::exchange(suspended_, false)) {
      signal_descendants(SIGCONT);
      tell_wrappers(encode(KeepAlive{}));
    }
    if (gpus_.accept(frame) || data_.accept(frame) || command_.accept(frame)) return;
    if (frame.holds<StartTrainers>()) {
      start(decode<StartTrainers>(std::move(frame)));
    } else if (frame.holds<StartCommand>()) {
      const auto order = decode<StartCommand>(std::move(frame));
      start({.timeout_ms = order.timeout_ms});
      command_.start(order);
    } else if (frame.holds<MpirunRelay>()) {
      const auto relay = decode<MpirunRelay>(std::move(frame));
      ProcessSpec daemon = launch_.daemon;
      daemon.words = {relay.shell, "-c", relay.script};
      children_.emplace_back(daemon, true);
    } else if (frame.holds<Suspend>()) {
      suspended_ = true;
      signal_descendants(SIGSTOP);
      tell_wrappers(frame);  // Those that srun has started are not below this process.
    } else if (frame.rank != kNoRank) {
      for (Connection& connection : connections_) {
        if (connection.rank == frame.rank) connection.channel.send(frame);
      }
    }
  }

  void start(StartTrainers start) {
    started_ = true;
    launch_ = std::move(start.launch);
    if (start.timeout_ms) timeout_ = std::chrono::milliseconds(*start.timeout_ms);
    if (!launch_.first) return;
    if (::symlink(site_.gpurun.c_str(), site_.relay().c_str()) != 0) {
      throw_errno(site_.relay().string(), "create the link");
    }
    children_.emplace_back(*launch_.first, true);
  }

  /// A rank wrapper that another host's launcher has started may come before the order to start.
  void answer_wrappers() {
    for (Connection& connection : connections_) {
      if (!started_ || connection.wraps == kNoRank || std::exchange(connection.answered, true)) {
        continue;
      }
      const auto trainer =
          std::ranges::find(launch_.trainers, connection.wraps, &ProcessSpec::rank);
      ensure(trainer != launch_.trainers.end(), "the launcher puts each rank on its planned host");
      connection.channel.send(encode(RunTrainer{*trainer}));
    }
  }

  void tell_wrappers(const Frame& frame) {
    for (Connection& connection : connections_) {
      if (connection.answered) connection.channel.send(frame);
    }
  }

  /// A process's last words explain its end, and a worker's end explains its launcher's. So ends
  /// are held back until the sockets have been read once more, and the launcher's comes last.
  void report() {
    for (Frame& frame : command_.take_news()) supervisor_.send(std::move(frame));
    std::vector<Frame> childrens_ends;
    for (WatchedChild& child : children_) pass_on(child.take_news(), childrens_ends);
    std::vector<Frame> ends;
    for (bool more = true; more;) {
      const std::size_t known = ends.size();
      relay(ends);
      more = ends.size() > known;
    }
    for (Frame& frame : ends) supervisor_.send(std::move(frame));
    for (Frame& frame : childrens_ends) supervisor_.send(std::move(frame));
  }

  void relay(std::vector<Frame>& ends) {
    while (Descriptor socket = accept_from(listener_)) {
      connections_.push_back({.channel = Channel(std::move(socket))});
    }
    for (Connection& connection : connections_) {
      std::vector<Frame> frames = connection.channel.exchange();
      if (!frames.empty() && frames.front().holds<Hello>()) connection.rank = frames.front().rank;
      if (!frames.empty() && frames.front().holds<AskForTrainer>()) {
        connection.wraps = frames.front().rank;
        frames.erase(frames.begin());
      }
      pass_on(std::move(frames), ends);
    }
    connections_.remove_if([](const Connection& connection) { return connection.channel.ended(); });
  }

  void pass_on(std::vector<Frame> frames, std::vector<Frame>& ends) {
    for (Frame& frame : frames) {
      if (frame.holds<Exited>()) {
        ends.push_back(std::move(frame));
      } else {
        supervisor_.send(std::move(frame));
      }
    }
  }

  void keep_time() {
    // Before a start the supervisor is preparing the data, which takes as long as it takes. Only by
    // sending something does ssh find out that it is gone, and that a lease is held for nobody.
    const bool holds_idly = !lease_.held().empty() && !supervisor_.is_behind();
    if ((!started_ && !gpus_.surveying() && !data_.busy() && !holds_idly) || suspended_) return;
    if (timeout_ && !gpus_.surveying() && clock_.now() - heard_ > *timeout_) {
      throw Error({.fault = Fault::peer_lost,
                   .where = "gpurun's agent",
                   .cause = "ended the workers, since gpurun had fallen silent"});
    }
    if (clock_.now() - heartbeat_sent_ >= kHeartbeatInterval) {
      heartbeat_sent_ = clock_.now();
      supervisor_.send(encode(KeepAlive{}));
    }
  }

  Channel& supervisor_;
  const SignalQueue& signals_;
  const GpuLease& lease_;
  ScratchFolder scratch_;
  HostPaths site_;
  Descriptor listener_;
  std::list<WatchedChild> children_;
  std::list<Connection> connections_;
  GpuHandler gpus_;
  DataHandler data_;
  CommandHandler command_;
  HostLaunch launch_;
  bool started_ = false;
  LoopClock clock_;
  LoopClock::Duration heard_{};
  LoopClock::Duration heartbeat_sent_{};
  std::optional<std::chrono::milliseconds> timeout_;
  bool suspended_ = false;
};

/// mpirun writes for the user's login shell, of which it knows two kinds.
std::string shell_of_script() {
  const passwd* user = ::getpwuid(::getuid());
  const char* shell = user != nullptr ? user->pw_shell : std::getenv("SHELL");
  if (shell != nullptr && std::string_view(shell).ends_with("csh")) return shell;
  // dash unblocks the stop signals, and a daemon that gets one kills its ranks before they save.
  return ::access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/// What mpirun calls in place of ssh. It hands `words` to the agent at `socket`, for the agent of
/// `host` to run, and returns without waiting for that: the supervisor hears how they fare.
int relay_for_mpirun(const std::filesystem::path& socket, const std::string& host,
                     std::span<const std::string> words) {
  MpirunRelay relay{.host = host, .shell = shell_of_script()};
  for (const std::string& word : words) relay.script += word + ' ';  // As ssh joins them.
  Channel agent(connect_to(socket));
  agent.send(encode(std::move(relay)));
  agent.flush(std::chrono::seconds(10));
  return agent.is_behind() ? EXIT_FAILURE : EXIT_SUCCESS;
}

/// srun passes output on at once only through a pseudo-terminal, which must not change a byte.
void make_output_raw() {
  termios settings{};
  if (::tcgetattr(STDOUT_FILENO, &settings) != 0) return;
  ::cfmakeraw(&settings);
  ::tcsetattr(STDOUT_FILENO, TCSANOW, &settings);
}

int serve_supervisor() {
  make_output_raw();
  Channel supervisor{Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO)};
  try {
    const SignalQueue signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2});
    GpuLease lease;  // It outlives the workers, however the supervisor ends.
    while (Agent(supervisor, signals, lease).serve()) {
    }
    return 0;
  } catch (const Error& error) {
    supervisor.send(encode(Failed{error.diagnoses()}));
    supervisor.flush(std::chrono::seconds(1));
    return exit_code(error.fault());
  }
}

}  // namespace

int run_agent(const std::vector<std::string>& words) {
  const char* socket = std::getenv(kAgentSocketVariable);
  if (words.size() > 1 && words[0] == "--keep-rank") return wrap_rank(std::span(words).subspan(1));
  if (words.size() == 2 && words[0] == "--keep-all" && socket != nullptr) {
    return wrap_all_ranks(socket, static_cast<int>(leading_number(words[1]).value_or(0)));
  }
  if (words.size() > 2 && words[0] == "--relay" && socket != nullptr) {
    return relay_for_mpirun(socket, words[1], std::span(words).subspan(2));
  }
  if (!words.empty() || ::isatty(STDIN_FILENO) != 0) {
    throw Error({.fault = Fault::invalid_job,
                 .cause = "this command is for gpurun's own use",
                 .remedy = "to train, run: gpurun JOB"});
  }
  // A thread may still be preparing data, so nothing static is destroyed.
  std::_Exit(serve_supervisor());
}

}  // namespace gpurun
