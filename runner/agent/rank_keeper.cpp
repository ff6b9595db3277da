#include "runner/agent/rank_keeper.h"

#include <cstdlib>
#include <utility>

#include "runner/agent/watched_child.h"
#include "runner/launch/signal_queue.h"
#include "runner/launch/trainer_command.h"
#include "trainer/protocol/channel.h"
#include "trainer/protocol/launched_rank.h"
#include "trainer/protocol/unix_socket.h"

namespace gpurun {

int keep_rank() {
  const char* socket = std::getenv(kAgentSocketVariable);
  if (socket == nullptr) {
    throw Error(Diagnosis{.fault = Fault::invalid_job,
                          .cause = "this command is for gpurun's own use",
                          .remedy = "to train, run: gpurun JOB"});
  }
  Channel agent(connect_to(socket));
  // A signal to stop is the supervisor's business; dying of it would take the trainer along.
  const SignalQueue signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1});
  const Site site{.gpurun = this_program()};
  // The trainer stays in this session: Linux shares the CPUs out by session, and workers that
  // take turns can yield to each other only within one.
  WatchedChild trainer({.words = {site.trainer().string()}, .rank = launched_rank()}, false);
  // The agent holds the deadlines; this loop ends with the trainer or with the agent.
  while (!agent.ended()) {
    static_cast<void>(signals.take());
    for (Frame& frame : trainer.news()) agent.send(std::move(frame));
    if (const std::optional<ExitStatus> status = trainer.status()) {
      agent.flush(std::chrono::seconds(10));
      return status->shell_code();
    }
    std::vector<pollfd> watched;
    signals.watch(watched);
    trainer.watch(watched);
    agent.watch(watched);
    wait_for(watched, std::chrono::seconds(10));
    static_cast<void>(agent.exchange());
  }
  return EXIT_FAILURE;
}

}  // namespace gpurun
