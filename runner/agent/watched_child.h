#pragma once

#include <poll.h>

#include <cstdint>
#include <vector>

#include "runner/devices/cgroup.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"
#include "trainer/protocol/frame.h"

namespace gpurun {

/// A child whose output and end become `Output` and `Exited` frames of its rank. The owner wakes
/// on SIGCHLD as well as on what `watch` lists.
class WatchedChild {
 public:
  WatchedChild(const Command& command, bool own_session);

  void watch(std::vector<pollfd>& watched) const;
  /// What has happened since the last call. Never waits.
  [[nodiscard]] std::vector<Frame> news();
  /// How it ended, once `news` has said so.
  [[nodiscard]] const std::optional<ExitStatus>& status() const { return status_; }

 private:
  [[nodiscard]] std::string read_output();

  int rank_;
  Cgroup cgroup_;
  std::int64_t memory_kills_before_;
  Pipe output_;
  Child child_;
  std::optional<ExitStatus> status_;
};

}  // namespace gpurun
