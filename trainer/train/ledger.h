#pragma once

#include <cstdint>
#include <deque>

#include "trainer/backend/backend.h"
#include "trainer/model/blueprint.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Reads each step's tally a fixed number of steps after it was queued. So a device never waits
/// for the host, and all ranks learn of a stop request or a NaN at the same step.
class Ledger {
 public:
  Ledger(const Blueprint& blueprint, Backend& backend, Observer& observer)
      : blueprint_(blueprint), backend_(backend), observer_(observer) {}

  /// Notes a step that has just been queued. Throws if an earlier step's loss is not finite.
  void record(std::int64_t epoch, std::int64_t rows, double learning_rate);
  /// Reads all steps still open, and returns the mean over those since the last call.
  [[nodiscard]] Measurement close_epoch();

  [[nodiscard]] bool stop_agreed() const { return stop_agreed_; }

 private:
  struct OpenStep {
    std::int64_t epoch;
    std::int64_t rows;
    double learning_rate;
  };

  void settle_oldest();

  const Blueprint& blueprint_;
  Backend& backend_;
  Observer& observer_;
  std::deque<OpenStep> open_;
  Progress settled_;
  bool stop_agreed_ = false;
  std::int64_t epoch_rows_ = 0;
  double epoch_loss_ = 0;
  double epoch_correct_ = 0;
};

/// Reports that `what` ("the loss is NaN") at `step`, counted from 1.
[[noreturn]] void report_divergence(const Blueprint& blueprint, std::int64_t step,
                                    const char* what);

}  // namespace gpurun
