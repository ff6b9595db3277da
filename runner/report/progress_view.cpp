#include "runner/report/progress_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/report/run_footer.h"

namespace gpurun {
namespace {

constexpr std::int64_t kEpochsAlwaysShown = 20;
constexpr double kSecondsBetweenEpochs = 2;
constexpr double kSecondsBetweenLogLines = 10;

double fraction_done(const Progress& progress, std::int64_t total_steps) {
  return std::min(static_cast<double>(progress.step) / static_cast<double>(total_steps), 1.0);
}

std::string describe_pace(const Progress& progress, std::int64_t total_steps, double seconds,
                          const RowWork& work) {
  std::string text = fmt::format("loss {:.4g}", progress.loss);
  if (work.tokens > 0) text += fmt::format(", perplexity {:.4g}", std::exp(progress.loss));
  if (seconds <= 0 || progress.step <= 0) return text;
  const double rows = static_cast<double>(progress.rows) / seconds;
  text += work.tokens > 0
              ? fmt::format(", {} tokens/s", format_count(std::llround(rows * work.tokens)))
              : fmt::format(", {} rows/s", format_count(std::llround(rows)));
  if (work.seconds_at_peak > 0)
    text += fmt::format(", {:.0f}% of peak", 100 * rows * work.seconds_at_peak);
  const double done = fraction_done(progress, total_steps);
  return text + fmt::format(", {} left", format_seconds(seconds * (1 - done) / done));
}

}  // namespace

ProgressView::ProgressView(Console& console, const TrainingSetup& setup, bool every_epoch)
    : console_(console),
      total_steps_(setup.total_steps),
      total_epochs_((setup.total_steps - 1) / setup.steps_per_epoch + 1),
      tokens_(tokens_per_row(setup)),
      flops_(tokens_ > 0 ? flops_per_row(setup) : 0),
      has_validation_(setup.dataset.validation.rows > 0),
      every_epoch_(every_epoch) {}

void ProgressView::progressed(const Progress& progress, double seconds, const std::string& gpus,
                              double peak) {
  const RowWork work{tokens_, peak > 0 ? flops_ / peak : 0};
  // What all steps so far would have taken at the pace of those since the origin.
  const double paced = seconds * static_cast<double>(progress.rows) /
                       static_cast<double>(std::max<std::int64_t>(progress.rows - origin_.rows, 1));
  if (console_.is_terminal()) {
    console_.show_status(
        progress_bar(progress, total_steps_, paced, console_.columns(), gpus, work));
  } else if (seconds - printed_at_ >= kSecondsBetweenLogLines) {
    printed_at_ = seconds;
    console_.print(progress_line(progress, total_steps_, paced, gpus, work) + '\n');
  }
}

void ProgressView::measured(const MetricsRecord& measurement, double seconds) {
  if (measurement.split == "train") train_loss_ = measurement.scores.loss;
  if (measurement.split != (has_validation_ ? "validation" : "train")) return;
  if (!every_epoch_ && measurement.epoch > kEpochsAlwaysShown &&
      measurement.epoch < total_epochs_ && seconds - printed_at_ < kSecondsBetweenEpochs) {
    return;
  }
  printed_at_ = seconds;
  std::string line = fmt::format("epoch {}/{}:", measurement.epoch, total_epochs_);
  if (train_loss_)
    line += fmt::format(" train loss {:.4g}{}", *train_loss_, has_validation_ ? ";" : "");
  if (has_validation_) line += " validation " + describe_scores(measurement.scores);
  console_.print(line + '\n');
}

std::string progress_line(const Progress& progress, std::int64_t total_steps, double seconds,
                          const std::string& gpus, const RowWork& work) {
  return fmt::format("epoch {}, step {}/{}, {}{}", progress.epoch, progress.step, total_steps,
                     describe_pace(progress, total_steps, seconds, work),
                     gpus.empty() ? "" : "; " + gpus);
}

std::string progress_bar(const Progress& progress, std::int64_t total_steps, double seconds,
                         std::size_t columns, const std::string& gpus, const RowWork& work) {
  const double done = fraction_done(progress, total_steps);
  const std::string line = fmt::format(
      "{:.0f}% step {}, {}{}", std::floor(100 * done), progress.step,
      describe_pace(progress, total_steps, seconds, work), gpus.empty() ? "" : "; " + gpus);
  return format_bar(done, line, columns, gpus.empty() ? 5 : 12);
}

}  // namespace gpurun
