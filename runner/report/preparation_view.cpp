#include "runner/report/preparation_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/text/formatting.h"

namespace gpurun {
namespace {

struct Pace {
  double first;  ///< The seconds before anything is shown.
  double between;
};
constexpr Pace kOnTerminal{0.5, 0.1};
constexpr Pace kInLog{3, 10};

}  // namespace

void PreparationView::progressed(const PreparationProgress& progress, double seconds) {
  if (progress.activity != activity_ || progress.done < began_with_) {
    activity_ = progress.activity;
    began_at_ = seconds;
    began_with_ = progress.done;
  }
  const Pace pace = console_.is_terminal() ? kOnTerminal : kInLog;
  if (progress.total <= 0 || seconds - shown_at_ < (shown_ ? pace.between : pace.first)) return;
  shown_ = true;
  shown_at_ = seconds;

  const auto done = static_cast<double>(std::clamp<std::int64_t>(progress.done, 0, progress.total));
  const auto total = static_cast<double>(progress.total);
  std::string line = fmt::format("{:.0f}% {}", std::floor(100 * done / total), activity_);
  if (const double since = done - static_cast<double>(began_with_); since > 0) {
    line +=
        fmt::format(", {} left", format_seconds((seconds - began_at_) * (total - done) / since));
  }
  if (!console_.is_terminal()) {
    console_.print("preparing the data: " + line + '\n');
    return;
  }
  console_.show_status(format_bar(done / total, line, console_.columns()));
}

}  // namespace gpurun
