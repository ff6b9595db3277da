#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "common/core/notice.h"
#include "common/protocol/assignment.h"
#include "common/protocol/events.h"
#include "trainer/backend/backend.h"
#include "trainer/comm/communicator.h"
#include "trainer/train/step_timing.h"

namespace gpurun {

/// The training loop's view of whoever supervises it. Every rank makes the same calls.
class TrainingObserver {
 public:
  TrainingObserver() = default;
  TrainingObserver(const TrainingObserver&) = delete;
  TrainingObserver& operator=(const TrainingObserver&) = delete;
  virtual ~TrainingObserver() = default;

  /// Memory is allocated and the first step is next.
  virtual void ready() = 0;
  /// Called for every step, which can be every few microseconds: it must not block.
  virtual void progress(const Progress& progress) = 0;
  virtual void measured(const MetricsRecord& measurement) = 0;
  /// The ranks have agreed to step down from the plan.
  virtual void fell_back(const Notice& notice) = 0;
  /// The next bytes of this rank's file. It waits while too many are on their way.
  virtual void save(SavedFile file, std::string piece) = 0;
  /// Waits until none is.
  virtual void await_saving() = 0;
  /// From rank 0, after a checkpoint's last piece.
  virtual void saved(CheckpointEnd end) = 0;
  /// Fills `values` from a tensor of the checkpoint to go on from, or of the pretrained model,
  /// beginning with its `first`.
  virtual void fetch(const std::string& tensor, std::int64_t first, std::span<float> values) = 0;
  /// Asked before every step. Once one rank says yes, all stop at the same later step.
  [[nodiscard]] virtual bool stop_requested() = 0;
};

/// Trains this rank's part of `assignment`. If the loss stops being finite, every rank throws an
/// Error of `Fault::diverged` that names the step. A GPU's worker may give `make_cpu`, to be timed
/// beside it.
[[nodiscard]] TrainingOutcome train(const Experiment& experiment, const Assignment& assignment,
                                    Backend& backend, Communicator& communicator,
                                    TrainingObserver& observer, const BackendMaker& make_cpu = {});

}  // namespace gpurun
