#pragma once

#include <poll.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

namespace gpurun {

/// Does a run's saving, in order, on a thread of its own, so that a slow disk never holds up
/// supervision.
class SaveQueue {
 public:
  struct Task {
    enum class Kind : std::uint8_t { piece, end_of_checkpoint, other };
    Kind kind = Kind::other;
    /// It must own what it uses, since a hung disk can keep it for ever.
    std::function<void()> work;
  };

  SaveQueue();
  SaveQueue(const SaveQueue&) = delete;
  SaveQueue& operator=(const SaveQueue&) = delete;
  ~SaveQueue();

  void push(Task task);
  /// Drops the oldest checkpoints that have not been begun, beyond `keep` of them.
  void skip_checkpoints_beyond(std::int64_t keep);
  /// Drops all pieces and ends that wait, and counts a piece in hand as dropped. Returns whether
  /// there were any.
  [[nodiscard]] bool drop_saves();

  /// How many pieces have been written or dropped since the last call.
  [[nodiscard]] std::int64_t take_count_of_pieces();
  /// It is readable while that count is not 0.
  [[nodiscard]] pollfd signal() const;
  /// How long the task in hand has taken so far; 0 without one.
  [[nodiscard]] std::chrono::milliseconds busy_for() const;
  /// Whether all is done, after waiting until it is, or a task has taken longer than `timeout`.
  /// `check` is called several times a second meanwhile, and may throw to end the wait.
  [[nodiscard]] bool wait(std::chrono::milliseconds timeout,
                          const std::function<void()>& check) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace gpurun
