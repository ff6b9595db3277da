#include "runner/agent/agent.h"

#include <list>
#include <utility>

#include "runner/agent/agent_messages.h"
#include "runner/agent/awake_clock.h"
#include "runner/agent/gpu_desk.h"
#include "runner/agent/scratch_folder.h"
#include "runner/agent/watched_child.h"
#include "runner/launch/descendants.h"
#include "runner/launch/signal_queue.h"
#include "trainer/core/version.h"
#include "trainer/protocol/channel.h"
#include "trainer/protocol/messages.h"
#include "trainer/protocol/unix_socket.h"

namespace gpurun {
namespace {

/// A trainer, which has a rank once it has said Hello, or a rank's keeper.
struct Connection {
  Channel channel;
  int rank = kNoRank;
};

class Agent {
 public:
  explicit Agent(Channel& supervisor)
      : supervisor_(supervisor),
        site_{.gpurun = this_program(), .scratch = scratch_.path()},
        listener_(listen_at(site_.socket())) {
    adopt_orphans();
  }
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // The processes go before their folder, or they could fill it again.
  ~Agent() { kill_descendants(); }

  void serve() {
    supervisor_.send(
        encode(Greeting{.version = std::string(version()), .host = probe_host(), .site = site_}));
    while (!supervisor_.ended()) {
      wait();
      for (const int signal : signals_.take()) {
        if (signal != SIGCHLD) supervisor_.send(encode(Signalled{signal}));
      }
      for (Frame& frame : supervisor_.exchange()) obey(std::move(frame));
      report();
      for (Frame& frame : gpus_.news()) supervisor_.send(std::move(frame));
      keep_time();
    }
  }

 private:
  void wait() {
    std::vector<pollfd> watched = {{.fd = listener_.get(), .events = POLLIN}};
    signals_.watch(watched);
    supervisor_.watch(watched);
    gpus_.watch(watched);
    for (const WatchedChild& child : children_) child.watch(watched);
    for (const Connection& connection : connections_) connection.channel.watch(watched);
    wait_for(watched, kPulse);
    clock_.tick();
  }

  void obey(Frame frame) {
    heard_ = clock_.now();
    if (std::exchange(suspended_, false)) signal_descendants(SIGCONT);
    if (gpus_.accept(frame)) return;
    if (frame.holds<Start>()) {
      const auto start = decode<Start>(std::move(frame));
      if (start.patience_ms) patience_ = std::chrono::milliseconds(*start.patience_ms);
      children_.emplace_back(start.command, true);
    } else if (frame.holds<Suspend>()) {
      suspended_ = true;
      signal_descendants(SIGSTOP);
    } else if (frame.rank != kNoRank) {
      for (Connection& connection : connections_) {
        if (connection.rank == frame.rank) connection.channel.send(frame);
      }
    }
  }

  /// A process's last words explain its end, and a worker's end explains its launcher's. So ends
  /// are held back until the sockets have been read once more, and the launcher's comes last.
  void report() {
    std::vector<Frame> childrens_ends;
    for (WatchedChild& child : children_) pass_on(child.news(), childrens_ends);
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
    // Before a start the supervisor is preparing the data, which takes as long as it takes.
    if ((children_.empty() && !gpus_.surveying()) || suspended_) return;
    if (patience_ && !gpus_.surveying() && clock_.now() - heard_ > *patience_) {
      throw Error(Diagnosis{.fault = Fault::peer_lost,
                            .where = "gpurun's agent",
                            .cause = "ended the workers, since gpurun had fallen silent"});
    }
    if (clock_.now() - pulsed_ >= kPulse) {
      pulsed_ = clock_.now();
      supervisor_.send(encode(Pulse{}));
    }
  }

  Channel& supervisor_;
  SignalQueue signals_{{SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1}};
  ScratchFolder scratch_;
  Site site_;
  Descriptor listener_;
  std::list<WatchedChild> children_;
  std::list<Connection> connections_;
  GpuDesk gpus_;
  AwakeClock clock_;
  AwakeClock::Duration heard_{};
  AwakeClock::Duration pulsed_{};
  std::optional<std::chrono::milliseconds> patience_;
  bool suspended_ = false;
};

}  // namespace

int run_agent() {
  if (::isatty(STDIN_FILENO) != 0 || ::isatty(STDOUT_FILENO) != 0) {
    throw Error(Diagnosis{.fault = Fault::invalid_job,
                          .cause = "this command is for gpurun's own use",
                          .remedy = "to train, run: gpurun JOB"});
  }
  std::signal(SIGPIPE, SIG_IGN);
  Channel supervisor{Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO)};
  try {
    Agent(supervisor).serve();
    return 0;
  } catch (const Error& error) {
    supervisor.send(encode(Failed{error.diagnoses()}));
    supervisor.flush(std::chrono::seconds(1));
    return exit_code(error.fault());
  }
}

}  // namespace gpurun
