#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include <vector>
#include "trainer/backend/backend.h"
#include "trainer/model/training_setup.h"
#include "trainer/state/training_state.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Reads each step's totals a fixed number of steps after it was queued, into `state`. So a device
/// never waits for the host, and all ranks learn of a request or a NaN at the same step.
class StepTotalsReader {
 public:
  static constexpr std::int64_t kLagSteps = 2;

  StepTotalsReader(const TrainingSetup& setup, Backend& backend, TrainingObserver& observer,
                   TrainingState& state)
      : setup_(setup), backend_(backend), observer_(observer), state_(state) {}

  /// The `StepParams::votes` of a rank. Any may ask to stop, but only one for a checkpoint, so that
  /// the sum over the ranks still tells the two apart.
  [[nodiscard]] static float votes_for(bool stop, bool checkpoint) {
    return (stop ? 2.0F : 0.0F) + (checkpoint ? 1.0F : 0.0F);
  }

  /// Notes a step that has just been queued. Throws if an earlier step's loss is not finite.
  void record(std::int64_t epoch, std::int64_t rows, double learning_rate);
  /// Reads all steps that are still open.
  void settle();
  /// The mean over the settled steps since the last call.
  [[nodiscard]] MetricsRecord close_epoch();

  /// A language model often has only one epoch, so its curve is drawn from some single batches.
  /// These are the ones since the last call.
  [[nodiscard]] std::vector<MetricsRecord> take_batches() { return std::exchange(batches_, {}); }

  [[nodiscard]] bool stop_agreed() const { return stop_agreed_; }
  /// Whether a checkpoint has been asked for since the last call.
  [[nodiscard]] bool take_checkpoint_request() { return std::exchange(checkpoint_agreed_, false); }

 private:
  struct OpenStep {
    std::int64_t epoch;
    std::int64_t rows;
    double learning_rate;
  };

  void settle_oldest();

  const TrainingSetup& setup_;
  Backend& backend_;
  TrainingObserver& observer_;
  TrainingState& state_;
  std::deque<OpenStep> open_;
  std::vector<MetricsRecord> batches_;
  bool stop_agreed_ = false;
  bool checkpoint_agreed_ = false;
};

/// Reports that `what` ("the loss is NaN") at `step`, counted from 1.
[[noreturn]] void report_divergence(const TrainingSetup& setup, std::int64_t step,
                                    const char* what);

}  // namespace gpurun
