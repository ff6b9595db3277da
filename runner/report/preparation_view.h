#pragma once

#include <cstddef>
#include <string>

#include "common/core/clocks.h"
#include "runner/report/console.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// Shows how far the preparation of the data has come: as a bar on a terminal, and in a log as a
/// line now and then. A quick preparation shows nothing, and the bar goes when this does.
class PreparationView {
 public:
  explicit PreparationView(Console& console) : console_(console) {}
  PreparationView(const PreparationView&) = delete;
  PreparationView& operator=(const PreparationView&) = delete;
  ~PreparationView() { console_.show_status(""); }

  void progressed(const PreparationProgress& progress) { progressed(progress, watch_.seconds()); }
  /// `seconds` count from the start of the preparation.
  void progressed(const PreparationProgress& progress, double seconds);

 private:
  Console& console_;
  Stopwatch watch_;
  std::string activity_;
  double began_at_ = 0;  ///< Of the activity.
  std::int64_t began_with_ = 0;
  double shown_at_ = 0;
  bool shown_ = false;
};

}  // namespace gpurun
