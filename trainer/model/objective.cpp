#include "trainer/model/objective.h"

#include <fmt/core.h>

#include <algorithm>

#include <array>
#include "common/core/error.h"
#include "trainer/data/label_counts.h"
#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

[[noreturn]] void refuse(const Experiment& experiment, std::string_view key,
                         const std::string& cause, const std::string& remedy) {
  throw Error({.fault = Fault::invalid_job,
               .where = experiment.places.of(key),
               .cause = cause,
               .remedy = remedy});
}

LossKind usual_loss(Task task) {
  if (task == Task::multilabel) return LossKind::binary_cross_entropy;
  return task == Task::regression ? LossKind::mse : LossKind::cross_entropy;
}

void check_task(const Experiment& experiment, Task task, LossKind loss) {
  const TrainSpec& train = experiment.train;
  if (task == Task::language_model || task == Task::multilabel) {
    const auto keys = std::to_array<std::pair<const char*, bool>>(
        {{"train.loss", loss != usual_loss(task)},
         {"train.label_smoothing", train.label_smoothing != 0},
         {"train.class_weights", train.class_weights != ClassWeightsSpec{}}});
    for (const auto& [key, given] : keys) {
      if (given)
        refuse(experiment, key,
               task == Task::multilabel ? "labels are learnt by plain binary cross entropy"
                                        : "a language model learns by plain cross entropy",
               std::string("remove ") + key);
    }
    return;
  }
  if (loss == LossKind::binary_cross_entropy) {
    refuse(experiment, "train.loss", "this loss is for rows with several labels",
           "remove train.loss, which also suits two classes; or set `data.task: multilabel`");
  }
  if (task == Task::classification) {
    if (loss == LossKind::cross_entropy) return;
    refuse(experiment, "train.loss", "this loss is for numbers, but the target is read as classes",
           "remove train.loss, or set `data.task: regression`");
  }
  const auto for_classes = [&](const char* key, const char* what) {
    refuse(experiment, key,
           fmt::format("{} is for classes, but the target is read as a number", what),
           fmt::format("remove {}, or set `data.task: classification`", key));
  };
  if (loss == LossKind::cross_entropy) for_classes("train.loss", "cross_entropy");
  if (train.label_smoothing != 0) for_classes("train.label_smoothing", "label smoothing");
  if (train.class_weights.balanced || !train.class_weights.by_class.empty()) {
    for_classes("train.class_weights", "weighting");
  }
}

/// Whether some target differs among the rows.
bool targets_vary(const Records& records) {
  const auto size = static_cast<std::size_t>(records.format.target_bytes());
  return !std::ranges::equal(records.targets.subspan(size),
                             records.targets.first(records.targets.size() - size));
}

bool is_for_numbers(std::string_view metric) {
  return metric == "rmse" || metric == "mae" || metric == "r2";
}

void check_metric(const Experiment& experiment, const Dataset& dataset) {
  const std::string_view metric = experiment.train.metric;
  if (metric == "loss") return;
  const Task task = dataset.target.task;
  const bool for_numbers = is_for_numbers(metric);
  if (task == Task::language_model) {
    refuse(experiment, "train.metric", "a language model is judged by its loss",
           "remove train.metric");
  }
  if (for_numbers != (task == Task::regression)) {
    refuse(experiment, "train.metric",
           fmt::format("{} is for {}, but the target is read as {}", metric,
                       for_numbers ? "numbers" : "classes", for_numbers ? "classes" : "a number"),
           fmt::format("choose another metric, or set `data.task: {}`",
                       for_numbers ? "regression" : "classification"));
  }
  if (metric == "micro_f1" && task != Task::multilabel) {
    refuse(experiment, "train.metric", "with one class to a row, micro_f1 is the accuracy",
           "use accuracy");
  }
  if (dataset.validation.rows == 0) {
    refuse(experiment, "train.metric",
           "train.metric names a validation score, but there are no validation rows",
           "set data.validation to a fraction such as 0.1, or remove train.metric");
  }
  const bool ranks = metric == "auc" || metric == "average_precision";
  if ((ranks || metric == "r2") && !targets_vary(dataset.validation)) {
    refuse(experiment, "train.metric",
           fmt::format("all validation rows have the same target, so they have no {}", metric),
           fmt::format("{}, or remove train.metric", dataset.row_folds.empty()
                                                         ? "give data.validation more rows"
                                                         : "set fewer folds"));
  }
  if (ranks && !can_rank(dataset.validation.rows, dataset.target.outputs())) {
    refuse(experiment, "train.metric",
           fmt::format("there are too many classes and validation rows to work out {}", metric),
           "use accuracy or macro_f1");
  }
}

/// Weights under which each class's training rows count alike, and a row 1 on average.
std::vector<float> balanced_weights(const Dataset& dataset) {
  const std::vector<std::int64_t> counts = count_labels(dataset.train, dataset.target);
  const auto present = std::ssize(counts) - std::ranges::count(counts, 0);
  const double even = static_cast<double>(dataset.train.rows) / static_cast<double>(present);
  std::vector<float> weights;
  weights.reserve(counts.size());
  for (const std::int64_t count : counts)
    weights.push_back(count > 0 ? static_cast<float>(even / static_cast<double>(count)) : 1);
  return weights;
}

std::vector<float> class_weights(const Experiment& experiment, const Dataset& dataset) {
  const ClassWeightsSpec& spec = experiment.train.class_weights;
  if (spec.balanced) return balanced_weights(dataset);
  if (spec.by_class.empty()) return {};
  const std::vector<std::string>& classes = dataset.target.classes;
  std::vector<float> weights(classes.size(), 1);
  for (const auto& [name, weight] : spec.by_class) {
    const auto found = std::ranges::find(classes, name);
    if (found == classes.end()) {
      std::string known;
      for (std::size_t i = 0; i < std::min<std::size_t>(classes.size(), 20); ++i) {
        known += fmt::format("{}'{}'", i > 0 ? ", " : "", classes[i]);
      }
      refuse(experiment, "train.class_weights." + name,
             fmt::format("the target has no class '{}'", name),
             fmt::format("use one of {}{}", known, classes.size() > 20 ? ", ..." : ""));
    }
    weights[static_cast<std::size_t>(found - classes.begin())] = static_cast<float>(weight);
  }
  if (std::ranges::max(weights) <= 0) {
    refuse(experiment, "train.class_weights",
           "every class has weight 0, so nothing would be learned",
           "give at least one class a positive weight");
  }
  return weights;
}

Augmentation augmentation_of(const Experiment& experiment, const Shape& input) {
  const AugmentSpec& spec = experiment.data.augment;
  if (!spec.any()) return {};
  if (input.kind != ShapeKind::image) {
    refuse(experiment, "data.augment",
           fmt::format("`data.augment` is for images, and the input is {}", describe(input)),
           "remove it");
  }
  if (spec.shift >= std::min(input.height, input.width)) {
    refuse(experiment, "data.augment.shift",
           fmt::format("a shift of {} pixels can move an image of {}x{} out of sight", spec.shift,
                       input.height, input.width),
           "use about a tenth of the image's side");
  }
  return {.height = static_cast<int>(input.height),
          .width = static_cast<int>(input.width),
          .channels = static_cast<int>(input.channels),
          .flip = spec.flip,
          .shift = static_cast<int>(spec.shift),
          .crop = static_cast<float>(spec.crop)};
}

}  // namespace

bool is_only_for_classes(const TrainSpec& train) {
  return train.loss == LossKind::cross_entropy || train.label_smoothing != 0 ||
         train.class_weights != ClassWeightsSpec{} ||
         (train.metric != "loss" && !is_for_numbers(train.metric));
}

Objective make_objective(const Experiment& experiment, const Dataset& dataset) {
  const TrainSpec& train = experiment.train;
  const Task task = dataset.target.task;
  const LossKind loss = train.loss.value_or(usual_loss(task));
  check_task(experiment, task, loss);
  check_metric(experiment, dataset);
  const OptimizerSpec& optimizer = train.optimizer;
  return {.loss = loss,
          .class_weights = class_weights(experiment, dataset),
          .label_smoothing = static_cast<float>(train.label_smoothing),
          .clip_norm = std::optional<float>(train.clip_norm),
          .rule = {.kind = optimizer.kind,
                   .momentum = optimizer.momentum,
                   .nesterov = optimizer.nesterov,
                   .weight_decay = optimizer.weight_decay,
                   .beta1 = optimizer.beta1,
                   .beta2 =
                       optimizer.kind == OptimizerKind::rmsprop ? optimizer.alpha : optimizer.beta2,
                   .eps = optimizer.eps},
          .augmentation = augmentation_of(experiment, dataset.input)};
}

}  // namespace gpurun
