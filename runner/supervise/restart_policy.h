#pragma once

#include <cstdint>
#include "runner/supervise/attempt.h"

namespace gpurun {

/// Decides whether a failed attempt is followed by another.
class RestartPolicy {
 public:
  /// `most` restarts may follow one another without a newer checkpoint in between. Unless it is 0,
  /// those after the loss of a GPU or a host do not count.
  explicit RestartPolicy(std::int64_t most) : most_(most) {}

  /// Counts the restart, if it allows one. `checkpoint_step` is that of the newest checkpoint.
  [[nodiscard]] bool allows(const AttemptResult& result, std::int64_t checkpoint_step);

 private:
  std::int64_t most_;
  std::int64_t in_a_row_ = 0;
  std::int64_t losses_ = 0;
  std::int64_t checkpoint_step_ = 0;
};

}  // namespace gpurun
