#include "trainer/train/checkpointer.h"

#include <utility>

namespace gpurun {

bool Checkpointer::time_is_up() {
  if (!leads_ || interval_.seconds <= 0 || since_.seconds() < interval_.seconds) return false;
  return !std::exchange(asked_, true);
}

bool Checkpointer::is_due_after(std::int64_t step) const {
  return interval_.steps > 0 && step % interval_.steps == 0;
}

void Checkpointer::save(const TrainingState& state, Replica& replica) {
  if (!leads_) return;
  finish();  // Only one copy of the tensors is held at a time.
  encoding_ = std::async(
      std::launch::async,
      [this, checkpoint = Checkpoint{state, replica.snapshot(state.best.has_value())}]() mutable {
        std::string bytes = write_checkpoint(blueprint_.network, checkpoint);
        checkpoint.tensors = {};
        observer_.saved(checkpoint.state.progress.step, std::move(bytes));
      });
  since_ = {};
  asked_ = false;
}

void Checkpointer::finish() {
  if (encoding_.valid()) encoding_.get();
}

}  // namespace gpurun
