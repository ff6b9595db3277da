#include "trainer/train/learning_rate.h"

#include <cmath>
#include <numbers>

namespace gpurun {

double learning_rate_at(const TrainSpec& train, std::int64_t step, std::int64_t total_steps) {
  const std::int64_t warmup = train.schedule.warmup_steps;
  if (step < warmup) {
    return train.learning_rate * static_cast<double>(step + 1) / static_cast<double>(warmup);
  }
  const double done =
      static_cast<double>(step - warmup) / static_cast<double>(total_steps - warmup);
  switch (train.schedule.kind) {
    case ScheduleSpec::Kind::cosine:
      return train.learning_rate * (1 + std::cos(std::numbers::pi * done)) / 2;
    case ScheduleSpec::Kind::linear:
      return train.learning_rate * (1 - done);
    case ScheduleSpec::Kind::constant:
      break;
  }
  return train.learning_rate;
}

}  // namespace gpurun
