#pragma once

#include <cstdint>
#include <future>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/core/stopwatch.h"
#include "trainer/train/replica.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Says when a checkpoint is due, and on rank 0 makes it. Training waits only while the tensors are
/// copied; another thread turns them into a file's bytes and hands those to the observer.
class Checkpointer {
 public:
  Checkpointer(const Blueprint& blueprint, const CheckpointInterval& interval, int rank,
               Observer& observer)
      : blueprint_(blueprint), interval_(interval), leads_(rank == 0), observer_(observer) {}

  /// True once per interval of time, and only on rank 0, since the ranks' clocks differ.
  [[nodiscard]] bool time_is_up();
  /// The same on all ranks.
  [[nodiscard]] bool is_due_after(std::int64_t step) const;

  void save(const TrainingState& state, Replica& replica);
  /// Waits until the observer has the last checkpoint.
  void finish();

 private:
  const Blueprint& blueprint_;
  CheckpointInterval interval_;
  bool leads_;
  Observer& observer_;
  Stopwatch since_;
  bool asked_ = false;
  std::future<void> encoding_;
};

}  // namespace gpurun
