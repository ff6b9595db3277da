#include "runner/agent/rank_keeper.h"

#include <cstdlib>
#include <utility>

#include "runner/agent/agent_messages.h"
#include "runner/agent/watched_child.h"
#include "runner/devices/system_file.h"
#include "runner/launch/descendants.h"
#include "runner/launch/signal_queue.h"
#include "trainer/protocol/channel.h"
#include "trainer/protocol/launched_rank.h"
#include "trainer/protocol/unix_socket.h"

namespace gpurun {
namespace {

std::string socket_of(int rank, std::span<const std::string> agents) {
  std::string socket;
  for (const std::string& agent : agents) {
    if (leading_number(agent).value_or(0) <= rank) socket = agent.substr(agent.find('=') + 1);
  }
  return socket;
}

}  // namespace

int keep_rank(std::span<const std::string> agents) {
  const int rank = launched_rank(kPmixRankVariable);
  Channel agent(connect_to(socket_of(rank, agents)));
  // A signal to stop is the supervisor's business; dying of it would take the trainer along.
  const SignalQueue signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1});
  agent.send(encode(Keeping{}, rank));
  std::optional<WatchedChild> trainer;
  // The agent holds the deadlines; this loop ends with the trainer or with the agent.
  while (!agent.ended()) {
    std::vector<pollfd> watched;
    signals.watch(watched);
    agent.watch(watched);
    if (trainer) trainer->watch(watched);
    wait_for(watched, std::chrono::seconds(10));
    static_cast<void>(signals.take());
    for (Frame& frame : agent.exchange()) {
      if (frame.holds<Run>()) {
        // The trainer stays in this session: Linux shares the CPUs out by session, and workers
        // that take turns can yield to each other only within one.
        trainer.emplace(decode<Run>(std::move(frame)).command, false);
      } else {
        signal_descendants(frame.holds<Suspend>() ? SIGSTOP : SIGCONT);
      }
    }
    if (!trainer) continue;
    for (Frame& frame : trainer->news()) agent.send(std::move(frame));
    if (const std::optional<ExitStatus> status = trainer->status()) {
      agent.flush(std::chrono::seconds(10));
      return status->shell_code();
    }
  }
  return EXIT_FAILURE;
}

}  // namespace gpurun
