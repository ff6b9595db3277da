#include "trainer/model/fine_tuning.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "trainer/pretrained/pretrained_network.h"
#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFineTuningBatch = 32;
constexpr double kMostFineTuningRate = 1e-3;
/// A head by itself is a linear model or little more, and takes larger steps.
constexpr double kHeadRate = 3e-3;
constexpr double kAdapterRate = 4e-4;
/// Its rows are long, and each has many targets.
constexpr std::int64_t kLanguageBatch = 8;

bool trains_only_head(const TrainingSetup& setup) {
  return std::ranges::count(setup.experiment.model.freeze, kFreezeBackbone) > 0;
}

double default_rate(const TrainingSetup& setup) {
  const TrainSpec& train = setup.experiment.train;
  if (train.optimizer.kind == OptimizerKind::sgd) return train.optimizer.momentum > 0 ? 1e-3 : 1e-2;
  if (setup.experiment.model.lora) return kAdapterRate;
  if (trains_only_head(setup)) return kHeadRate;
  const double rate = fine_tuning_rate(setup.description.value(), setup.network) *
                      (setup.experiment.model.from_scratch ? 4 : 1);
  // One digit is all that such a rule knows.
  return std::stod(fmt::format("{:.0e}", std::min(rate, kMostFineTuningRate)));
}

}  // namespace

void choose_fine_tuning_defaults(TrainingSetup& setup) {
  TrainSpec& train = setup.experiment.train;
  const auto is_open = [&](const char* key) { return train.open_keys.contains(key); };
  if (is_open("batch_size"))
    train.batch_size = tokens_per_row(setup) > 0 ? kLanguageBatch : kFineTuningBatch;
  if (is_open("optimizer")) train.optimizer = {.kind = OptimizerKind::adamw, .weight_decay = 0.01};
  if (is_open("learning_rate")) train.learning_rate = default_rate(setup);
  if (is_open("schedule")) train.schedule.kind = ScheduleSpec::Kind::linear;
  if (is_open("clip_norm")) train.clip_norm = 1;
}

float columns_rate_scale(const TrainSpec& train) {
  constexpr double kColumnsRate = 5e-3;
  if (train.optimizer.kind == OptimizerKind::sgd || train.learning_rate <= 0) return 1;
  return static_cast<float>(std::max(kColumnsRate / train.learning_rate, 1.0));
}

void choose_warm_up(TrainingSetup& setup) {
  constexpr std::int64_t kLongestWarmUp = 500;
  TrainSpec& train = setup.experiment.train;
  if (train.open_keys.contains("schedule"))
    train.schedule.warmup_steps = std::min(setup.total_steps / 10, kLongestWarmUp);
}

std::int64_t fine_tuning_epochs(const TrainingSetup& setup, std::int64_t steps_per_epoch) {
  if (tokens_per_row(setup) > 0)
    return std::clamp<std::int64_t>(divide_up(300, steps_per_epoch), 1, 3);
  if (setup.experiment.model.from_scratch || trains_only_head(setup)) return 10;
  // A new head needs some steps for each of its outputs, however few rows there are.
  const std::int64_t steps = std::max<std::int64_t>(600, 25 * setup.dataset.target.outputs());
  return std::clamp<std::int64_t>(divide_up(steps, steps_per_epoch), 3, 10);
}

}  // namespace gpurun
