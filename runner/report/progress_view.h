#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "common/protocol/events.h"
#include "runner/report/console.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// What a row of a language model amounts to. All 0 for any other model.
struct RowWork {
  double tokens = 0;
  double seconds_at_peak = 0;  ///< On the GPUs, if there are any.
};

/// Training as it goes: a line for each epoch, and between those a bar on a terminal or a plain
/// line now and then in a log. Times are seconds since the first step.
class ProgressView {
 public:
  /// Without `every_epoch`, quick epochs are thinned out after the first few.
  ProgressView(Console& console, const TrainingSetup& setup, bool every_epoch);

  /// The workers begin after this step, and times are counted from then.
  void begin_at(const Progress& origin) {
    origin_ = origin;
    printed_at_ = 0;
  }
  [[nodiscard]] const Progress& origin() const { return origin_; }

  /// `gpus` is `describe_samples`, and `peak` their `peak_flops`.
  void progressed(const Progress& progress, double seconds, const std::string& gpus, double peak);
  void measured(const MetricsRecord& measurement, double seconds);

 private:
  Console& console_;
  Progress origin_;
  std::int64_t total_steps_;
  std::int64_t total_epochs_;
  double tokens_;  ///< `tokens_per_row`
  double flops_;   ///< `flops_per_row`, for a language model.
  bool has_validation_;
  bool every_epoch_;
  double printed_at_ = 0;
  std::optional<double> train_loss_;
};

/// "epoch 2, step 150/575, loss 0.3124, 81,920 rows/s, 5.20 s left"
[[nodiscard]] std::string progress_line(const Progress& progress, std::int64_t total_steps,
                                        double seconds, const std::string& gpus = "",
                                        const RowWork& work = {});
/// The like with a bar, in fewer than `columns` columns.
[[nodiscard]] std::string progress_bar(const Progress& progress, std::int64_t total_steps,
                                       double seconds, std::size_t columns,
                                       const std::string& gpus = "", const RowWork& work = {});

}  // namespace gpurun
