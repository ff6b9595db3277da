#include "trainer/model/table_recipe.h"

#include <algorithm>
#include <cmath>

#include "trainer/data/refuse.h"
#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

/// Standardised as floats, a zero may come out a little below itself.
constexpr double kRoundedZero = -1e-6;
constexpr double kLeastSkewness = 1;
/// In deviations. Further from zero, as temperatures are, the logarithms would hardly differ.
constexpr double kMostMean = 3;

constexpr std::int64_t kPatienceSteps = 600;
constexpr std::int64_t kLeastPatience = 5;
constexpr std::int64_t kMostSteps = 10'000;
constexpr std::int64_t kLeastEpochs = 10;
constexpr std::int64_t kMostEpochs = 500;
/// About 40 seconds on two cores. A length that followed the clock would depend on the hardware.
constexpr double kMostFlops = 2e12;

/// Whether the training rows have one target that is never negative, and not always zero.
bool has_amounts(const Dataset& dataset) {
  const TargetInfo& target = dataset.target;
  if (target.task != Task::regression || target.outputs() != 1 || target.mean[0] <= 0) return false;
  const double least = std::ranges::min(dataset.train.numbers());
  return 1 + least * target.scale[0] / target.mean[0] >= kRoundedZero;
}

double skewness_of(std::span<const float> standardised) {
  double sum = 0;
  for (const double value : standardised) sum += value * value * value;
  return sum / static_cast<double>(standardised.size());
}

bool minimises_squared_error(const TrainSpec& train) {
  return train.loss.value_or(LossKind::mse) == LossKind::mse;
}

void check_link(const TrainingSetup& setup) {
  const LayerSpec& layer = setup.network.hidden.front();
  if (!layer.log_link) return;
  if (!has_amounts(setup.dataset)) {
    refuse_key(layer.where, "a model with `link: log` cannot learn a negative target",
               "correct those rows, or train a new model with `link: none`");
  }
  if (!minimises_squared_error(setup.experiment.train)) {
    refuse_key(setup.experiment.places.of("train.loss"),
               "a model with `link: log` learns by a loss of its own",
               "remove train.loss, or train a new model with `link: none`");
  }
}

}  // namespace

bool is_plain_table(const Dataset& dataset) {
  return dataset.input.kind == ShapeKind::vector &&
         (!dataset.columns.empty() || dataset.train.format.further.terms > 0);
}

LayerSpec default_ensemble(const Experiment& experiment, const Dataset& dataset) {
  LayerSpec layer = kUsualEnsemble;
  layer.log_link = minimises_squared_error(experiment.train) && has_amounts(dataset) &&
                   dataset.target.mean[0] < kMostMean * dataset.target.scale[0] &&
                   skewness_of(dataset.train.numbers()) > kLeastSkewness;
  layer.where = experiment.places.of("model");
  return layer;
}

void choose_ensemble_defaults(TrainingSetup& setup) {
  check_link(setup);
  TrainSpec& train = setup.experiment.train;
  const auto is_open = [&](const char* key) { return train.open_keys.contains(key); };
  const std::int64_t rows = setup.dataset.train.rows;
  if (is_open("batch_size")) train.batch_size = rows > 200'000 ? 1024 : (rows > 20'000 ? 256 : 128);
  const bool all = is_open("optimizer");
  if (all || is_open("optimizer.name")) train.optimizer.kind = OptimizerKind::adamw;
  if (all || is_open("optimizer.weight_decay")) train.optimizer.weight_decay = 0.03;
  if (all || is_open("optimizer.betas")) train.optimizer.beta2 = 0.99;
  if (is_open("learning_rate")) train.learning_rate = 3e-3;
  if (is_open("early_stopping") && !train.epochs && setup.dataset.validation.rows > 0) {
    train.early_stopping =
        std::max(kLeastPatience, divide_up(kPatienceSteps, divide_up(rows, train.batch_size)));
  }
}

std::int64_t ensemble_epochs(const TrainingSetup& setup, std::int64_t steps_per_epoch) {
  const double each = flops_per_row(setup) * static_cast<double>(setup.dataset.train.rows);
  const std::int64_t affordable = std::min(divide_up(kMostSteps, steps_per_epoch),
                                           static_cast<std::int64_t>(kMostFlops / each));
  return std::clamp(affordable, kLeastEpochs, kMostEpochs);
}

}  // namespace gpurun
