#include "runner/agent/rank_wrapper.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <utility>

#include "common/core/error.h"
#include "common/protocol/agent_socket.h"
#include "common/protocol/channel.h"
#include "runner/agent/agent_messages.h"
#include "runner/agent/watched_child.h"
#include "runner/devices/system_file.h"
#include "runner/launch/process_tree.h"
#include "runner/launch/signal_queue.h"

namespace gpurun {
namespace {

std::string socket_of(int rank, std::span<const std::string> agents) {
  std::string socket;
  for (const std::string& agent : agents) {
    if (leading_number(agent).value_or(0) <= rank) socket = agent.substr(agent.find('=') + 1);
  }
  return socket;
}

/// One rank's line to the agent, and its trainer.
class WrappedRank {
 public:
  WrappedRank(const std::filesystem::path& socket, int rank) : agent_(connect_to(socket)) {
    agent_.send(encode(AskForTrainer{}, rank));
  }

  void watch(std::vector<pollfd>& watched) const {
    if (code_) return;
    agent_.watch(watched);
    if (trainer_) trainer_->watch(watched);
  }

  void advance() {
    if (code_) return;
    for (Frame& frame : agent_.exchange()) {
      if (frame.holds<RunTrainer>()) {
        // The trainer stays in this session: Linux shares the CPUs out by session, and workers
        // that take turns can yield to each other only within one.
        trainer_.emplace(decode<RunTrainer>(std::move(frame)).command, false);
      } else {
        signal_descendants(frame.holds<Suspend>() ? SIGSTOP : SIGCONT);
      }
    }
    if (agent_.ended()) code_ = EXIT_FAILURE;
    if (code_ || !trainer_) return;
    for (Frame& frame : trainer_->take_news()) agent_.send(std::move(frame));
    if (const std::optional<ExitStatus> status = trainer_->status()) {
      agent_.flush(std::chrono::seconds(10));
      code_ = status->shell_code();
    }
  }

  /// Once the trainer or the agent has ended.
  [[nodiscard]] std::optional<int> code() const { return code_; }

 private:
  Channel agent_;
  std::optional<WatchedChild> trainer_;
  std::optional<int> code_;
};

/// Returns the highest exit code. The agent holds the deadlines.
int wrap_ranks(const std::filesystem::path& socket, int first, int count) {
  // A signal to stop is the supervisor's business; dying of it would take the trainers along.
  const SignalQueue signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1});
  std::list<WrappedRank> ranks;
  for (int rank = first; rank < first + count; ++rank) ranks.emplace_back(socket, rank);
  while (
      !std::ranges::all_of(ranks, [](const WrappedRank& one) { return one.code().has_value(); })) {
    std::vector<pollfd> watched;
    signals.watch(watched);
    for (const WrappedRank& rank : ranks) rank.watch(watched);
    wait_for(watched, std::chrono::seconds(10));
    static_cast<void>(signals.take());
    for (WrappedRank& rank : ranks) rank.advance();
  }
  int worst = 0;
  for (const WrappedRank& rank : ranks) worst = std::max(worst, rank.code().value_or(0));
  return worst;
}

}  // namespace

int wrap_rank(std::span<const std::string> agents) {
  const int rank = launched_rank(kPmixRankVariable);
  return wrap_ranks(socket_of(rank, agents), rank, 1);
}

int wrap_all_ranks(const std::filesystem::path& socket, int count) {
  // The trainers inherit it. It takes no room in /dev/shm, and goes with the last of them.
  const Descriptor memory(::memfd_create("gpurun-sums", 0));
  if (!memory) throw_errno("", "create memory for the workers to share");
  ::setenv(kSharedMemoryVariable, std::to_string(memory.get()).c_str(), 1);
  return wrap_ranks(socket, 0, count);
}

}  // namespace gpurun
