#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/protocol/assignment.h"
#include "runner/job/job.h"
#include "runner/launch/signal_queue.h"
#include "runner/runs/checkpoints/checkpoint_writer.h"
#include "runner/supervise/attempt.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// One start of the built-in trainer's workers.
struct TrainerAttempt {
  std::vector<AttemptHost> hosts;    ///< In the order of the ranks.
  std::vector<HostLaunch> launches;  ///< For each of them.
  std::string launcher;              ///< "mpirun" or "srun"
  Assignment assignment;
  RecoverySpec recovery;
  CheckpointWriter* writer = nullptr;  ///< A benchmark, which saves nothing, has none.
  StoredCheckpoint* start = nullptr;   ///< To go on from. Its files are closed once they are read.
  const TrainingSetup* setup = nullptr;  ///< For the weights of its pretrained model.
  /// Asked while the workers train. If it gives a reason, they save and stop, for other workers to
  /// go on.
  std::function<std::string()> regroup;
};

/// See `EventLoop::run`.
[[nodiscard]] AttemptResult supervise_trainer(const TrainerAttempt& attempt,
                                              const SignalQueue& signals,
                                              AttemptListener& listener);

}  // namespace gpurun
