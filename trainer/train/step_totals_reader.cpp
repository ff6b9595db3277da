#include "trainer/train/step_totals_reader.h"

#include <fmt/core.h>

#include <cmath>

#include "common/core/error.h"

namespace gpurun {

void StepTotalsReader::record(std::int64_t epoch, std::int64_t rows, double learning_rate) {
  open_.push_back({.epoch = epoch, .rows = rows, .learning_rate = learning_rate});
  if (std::ssize(open_) > kLagSteps) settle_oldest();
}

void StepTotalsReader::settle_oldest() {
  const OpenStep step = open_.front();
  open_.pop_front();
  const StepTotals step_totals = backend_.take_totals();
  Progress& progress = state_.progress;
  progress = {.step = progress.step + 1,
              .epoch = step.epoch,
              .rows = progress.rows + step.rows,
              .loss = step_totals.loss,
              .learning_rate = step.learning_rate};
  if (!std::isfinite(step_totals.loss)) {
    report_divergence(setup_, progress.step,
                      std::isnan(step_totals.loss) ? "the loss is NaN" : "the loss is infinite");
  }
  const auto votes = std::lround(step_totals.votes);
  stop_agreed_ |= votes >= 2;
  checkpoint_agreed_ |= votes % 2 == 1;
  state_.open_epoch.rows += step.rows;
  state_.open_epoch.loss += progress.loss * static_cast<double>(step.rows);
  state_.open_epoch.correct += step_totals.correct;
  observer_.progress(progress);
  constexpr std::int64_t kMostBatches = 200;
  if (setup_.dataset.target.task == Task::language_model &&
      progress.step % divide_up(setup_.total_steps, kMostBatches) == 0) {
    batches_.push_back(
        {progress.step, step.epoch, "batch", {step.rows, progress.loss}, step.learning_rate});
  }
}

void StepTotalsReader::settle() {
  while (!open_.empty()) settle_oldest();
}

MetricsRecord StepTotalsReader::close_epoch() {
  const OpenEpoch sums = std::exchange(state_.open_epoch, {});
  const auto rows = static_cast<double>(sums.rows);
  Scores scores{.rows = sums.rows, .loss = sums.loss / rows};
  const TargetInfo& target = setup_.dataset.target;
  if (target.task == Task::classification) {
    scores.accuracy = sums.correct / rows;
  } else if (target.outputs() == 1 && setup_.objective.loss == LossKind::mse) {
    scores.rmse = std::sqrt(scores.loss) * target.scale.front();
  } else if (target.outputs() == 1 && setup_.objective.loss == LossKind::mae) {
    scores.mae = scores.loss * target.scale.front();
  }
  return {.step = state_.progress.step,
          .epoch = state_.progress.epoch,
          .split = "train",
          .scores = scores,
          .learning_rate = state_.progress.learning_rate};
}

void report_divergence(const TrainingSetup& setup, std::int64_t step, const char* what) {
  const TrainSpec& train = setup.experiment.train;
  throw Error({.fault = Fault::diverged,
               .cause = fmt::format("{} at step {} (epoch {}): training has diverged", what, step,
                                    (step - 1) / setup.steps_per_epoch + 1),
               .remedy = fmt::format(
                   "try a train.learning_rate below {:g}{}, and look for huge values in the inputs",
                   train.learning_rate, train.clip_norm ? "" : " or `train.clip_norm: 1`")});
}

}  // namespace gpurun
