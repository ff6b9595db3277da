#pragma once

#include <chrono>
#include <filesystem>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "runner/agent/command_messages.h"
#include "runner/agent/orphan_killer.h"
#include "runner/agent/port_reservation.h"
#include "runner/agent/watched_child.h"
#include "runner/launch/snapshot/preloading.h"

namespace gpurun {

/// The part of an agent that runs a job's `command`. It never waits.
class CommandHandler {
 public:
  explicit CommandHandler(std::filesystem::path scratch) : scratch_(std::move(scratch)) {}

  /// False if the frame is none of the requests in command_messages.h, or is StartCommand.
  bool accept(const Frame& frame);
  void start(const StartCommand& order);
  /// From now on a worker has ended only when its process group has, since a shell that is told
  /// to stop dies at once and leaves its child saving.
  void expect_stop() { stopping_ = true; }
  void watch(std::vector<pollfd>& watched) const;
  /// What there is to tell the supervisor.
  [[nodiscard]] std::vector<Frame> take_news();

 private:
  struct Worker {
    Worker(const ProcessSpec& command, const Child::Options& options, bool apart)
        : rank(command.rank), child(command, options, apart) {}

    int rank;
    WatchedChild child;
    std::int64_t cpu_ticks = 0;
    std::optional<Frame> end;  ///< Until it is told.
  };

  void send_signal(int signal, int rank);
  void sample_activity();
  void reap_orphans() const;

  std::filesystem::path scratch_;
  std::optional<PortReservation> port_;
  std::optional<OrphanKiller> orphan_killer_;
  std::optional<Preloading> preloading_;
  std::list<Worker> workers_;
  std::vector<Frame> outbox_;
  bool throttled_ = false;
  bool streams_joined_ = false;
  bool stopping_ = false;
  std::optional<std::chrono::steady_clock::time_point> activity_due_;
};

}  // namespace gpurun
