#pragma once

#include <cstdint>

#include "common/protocol/assignment.h"

namespace gpurun {

/// When checkpoints are due. Times are in seconds since training began.
class SaveSchedule {
 public:
  /// Until one has been made, a checkpoint's cost is estimated from its `bytes`.
  SaveSchedule(const CheckpointInterval& interval, std::int64_t bytes);

  [[nodiscard]] bool is_due_at(double now) const;
  [[nodiscard]] bool is_due_after(std::int64_t step) const {
    return interval_.steps > 0 && step % interval_.steps == 0;
  }
  /// A checkpoint has just held training up for `cost`.
  void saved(double now, double cost);

 private:
  CheckpointInterval interval_;
  double cost_;
  double spent_ = 0;
  double last_ = 0;
};

}  // namespace gpurun
