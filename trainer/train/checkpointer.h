#pragma once

#include <cstdint>
#include <string>

#include "common/core/clocks.h"
#include "trainer/state/training_state.h"
#include "trainer/train/replica.h"
#include "trainer/train/save_schedule.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Says when a checkpoint is due, and makes it. Training waits while the tensors are streamed,
/// since a copy to work from would take as much memory again.
class Checkpointer {
 public:
  /// Its arguments must outlive it.
  Checkpointer(const TrainingSetup& setup, const CheckpointInterval& interval, Replica& replica,
               Communicator& communicator, TrainingObserver& observer);

  /// True once per interval of time, and only on rank 0, since the ranks' clocks differ.
  [[nodiscard]] bool time_is_up();
  /// The same on all ranks.
  [[nodiscard]] bool is_due_after(std::int64_t step) const { return schedule_.is_due_after(step); }

  /// It goes into the next checkpoint's history.
  void note(const MetricsRecord& measurement);
  /// All ranks call it, each with the work that it has done so far.
  void save(const TrainingState& state, const WorkDone& work_done);

 private:
  [[nodiscard]] std::vector<SavedEntry> stream(const std::vector<SavedTensor>& tensors,
                                               std::int64_t step);
  /// Each rank streams its own parts. Returns those of all.
  [[nodiscard]] std::vector<SavedEntry> stream_shards(const std::vector<SavedTensor>& tensors,
                                                      std::int64_t step);
  void wait_for_all();

  const TrainingSetup& setup_;
  Replica& replica_;
  Communicator& communicator_;
  TrainingObserver& observer_;
  SaveSchedule schedule_;
  Stopwatch clock_;
  std::string history_;
  bool asked_ = false;
};

}  // namespace gpurun
