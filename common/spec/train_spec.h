#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/core/model_enums.h"

namespace gpurun {

/// The reader fills in `torch.optim`'s defaults for the kind.
/// As in a job file.
[[nodiscard]] std::string name_of(OptimizerKind kind);

struct OptimizerSpec {
  OptimizerKind kind = OptimizerKind::adam;
  double momentum = 0;  ///< sgd, rmsprop
  bool nesterov = false;
  double weight_decay = 0;  ///< 0.01 for adamw.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double alpha = 0.99;  ///< rmsprop's smoothing constant.
  double eps = 1e-8;

  bool operator==(const OptimizerSpec&) const = default;
};

struct ScheduleSpec {
  enum class Kind { constant, cosine, linear };
  Kind kind = Kind::constant;
  std::int64_t warmup_steps = 0;

  bool operator==(const ScheduleSpec&) const = default;
};

struct ClassWeightsSpec {
  bool balanced = false;
  std::map<std::string, double> by_class;  ///< A class that is not named weighs 1.

  bool operator==(const ClassWeightsSpec&) const = default;
};

enum class Precision { fp32, tf32, bf16 };
/// Which weights a run ends with: those with the best validation score, or the last step's.
enum class Keep { best, last };

/// The `train` section. An empty optional is `auto` or `none`.
struct TrainSpec {
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> max_steps;
  std::int64_t batch_size = 128;
  std::optional<std::int64_t> micro_batch;
  OptimizerSpec optimizer;
  double learning_rate = 1e-3;
  ScheduleSpec schedule;
  std::optional<LossKind> loss;
  ClassWeightsSpec class_weights;
  double label_smoothing = 0;
  std::optional<double> clip_norm;
  std::optional<std::int64_t> early_stopping;
  std::optional<Keep> keep;  ///< `auto`: best under `epochs: auto` or `early_stopping`.
  /// The validation score that tells the best epoch and trial. It is always of a literal.
  std::string_view metric = "loss";
  std::optional<Precision> precision;
  bool bf16_gradients = false;  ///< As they travel between workers.
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool deterministic = true;
  /// The keys that the job leaves out, and whose defaults are yet to be chosen for its model. A
  /// written job leaves them out too.
  std::set<std::string> open_keys;

  bool operator==(const TrainSpec&) const = default;
};

}  // namespace gpurun
