#pragma once

#include <poll.h>

#include <cstdint>
#include <vector>

#include "common/protocol/frame.h"
#include "runner/devices/cgroup.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"

namespace gpurun {

/// A child whose output and end become `Output` and `Exited` frames of its rank. The owner wakes
/// on SIGCHLD as well as on what `watch` lists.
class WatchedChild {
 public:
  WatchedChild(const ProcessSpec& command, bool own_session);
  /// Without an `input` it reads nothing. Its standard error, if `apart`, becomes `ErrorOutput`.
  WatchedChild(const ProcessSpec& command, const Child::Options& options, bool apart);

  void watch(std::vector<pollfd>& watched) const;
  /// What has happened since the last call; if `only_end`, nothing before that. Never waits.
  [[nodiscard]] std::vector<Frame> take_news(bool only_end = false);
  /// How it ended, once `take_news` has said so.
  [[nodiscard]] const std::optional<ExitStatus>& status() const { return status_; }
  [[nodiscard]] pid_t pid() const { return child_.pid(); }

 private:
  int rank_;
  Cgroup cgroup_;
  std::int64_t memory_kills_before_;
  Pipe output_;
  Pipe errors_;
  Child child_;
  std::optional<ExitStatus> status_;
};

}  // namespace gpurun
