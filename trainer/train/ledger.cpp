#include "trainer/train/ledger.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/core/error.h"

namespace gpurun {
namespace {

constexpr std::size_t kLagSteps = 2;

}  // namespace

void Ledger::record(std::int64_t epoch, std::int64_t rows, double learning_rate) {
  open_.push_back({.epoch = epoch, .rows = rows, .learning_rate = learning_rate});
  if (open_.size() > kLagSteps) settle_oldest();
}

void Ledger::settle_oldest() {
  const OpenStep step = open_.front();
  open_.pop_front();
  const Tally tally = backend_.take_tally();
  settled_ = {.step = settled_.step + 1,
              .epoch = step.epoch,
              .rows = settled_.rows + step.rows,
              .loss = tally.loss,
              .learning_rate = step.learning_rate};
  if (!std::isfinite(tally.loss)) {
    report_divergence(blueprint_, settled_.step,
                      std::isnan(tally.loss) ? "the loss is NaN" : "the loss is infinite");
  }
  stop_agreed_ |= tally.stop > 0;
  epoch_rows_ += step.rows;
  epoch_loss_ += settled_.loss * static_cast<double>(step.rows);
  epoch_correct_ += tally.correct;
  observer_.progress(settled_);
}

Measurement Ledger::close_epoch() {
  while (!open_.empty()) settle_oldest();
  const auto rows = static_cast<double>(epoch_rows_);
  Scores scores{.rows = epoch_rows_, .loss = epoch_loss_ / rows};
  const TargetInfo& target = blueprint_.dataset.target;
  if (target.task == Task::classification) {
    scores.accuracy = epoch_correct_ / rows;
  } else if (target.outputs() == 1 && blueprint_.objective.loss == LossKind::mse) {
    scores.rmse = std::sqrt(scores.loss) * target.scale.front();
  } else if (target.outputs() == 1 && blueprint_.objective.loss == LossKind::mae) {
    scores.mae = scores.loss * target.scale.front();
  }
  epoch_rows_ = 0;
  epoch_loss_ = 0;
  epoch_correct_ = 0;
  return {.step = settled_.step,
          .epoch = settled_.epoch,
          .split = "train",
          .scores = scores,
          .learning_rate = settled_.learning_rate};
}

void report_divergence(const Blueprint& blueprint, std::int64_t step, const char* what) {
  const TrainSpec& train = blueprint.experiment.train;
  throw Error(Diagnosis{
      .fault = Fault::diverged,
      .cause = fmt::format("{} at step {} (epoch {}): training has diverged", what, step,
                           (step - 1) / blueprint.steps_per_epoch + 1),
      .remedy = fmt::format(
          "try a train.learning_rate below {:g}{}, and look for huge values in the inputs",
          train.learning_rate, train.clip_norm ? "" : " or `train.clip_norm: 1`")});
}

}  // namespace gpurun
