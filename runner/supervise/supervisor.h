#pragma once

#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "common/protocol/assignment.h"
#include "common/protocol/messages.h"
#include "runner/devices/gpu_sample.h"
#include "runner/job/job.h"
#include "runner/launch/command.h"
#include "runner/launch/signal_queue.h"
#include "runner/runs/checkpoint_writer.h"
#include "runner/supervise/agent_link.h"

namespace gpurun {

/// Whoever records and shows a run. No call may block for long.
class AttemptListener {
 public:
  AttemptListener() = default;
  AttemptListener(const AttemptListener&) = delete;
  AttemptListener& operator=(const AttemptListener&) = delete;
  virtual ~AttemptListener() = default;

  /// The workers are on their way, so work done now does not delay them.
  virtual void launched() = 0;
  virtual void worker_started(int rank, int pid) = 0;
  virtual void sampled(const std::vector<GpuSample>& samples) = 0;
  virtual void stopping(int signal) = 0;
  /// After each turn of the loop, and so at least once a pulse.
  virtual void tick() = 0;
};

/// That of the built-in trainer's run.
class RunListener : public AttemptListener {
 public:
  virtual void training_started() = 0;
  virtual void progressed(const Progress& progress) = 0;
  virtual void measured(const std::vector<Measurement>& measurements) = 0;
  virtual void saved(CheckpointEnd end) = 0;
  virtual void fell_back(const Notice& notice) = 0;
  /// With no rank, it is the launcher's.
  virtual void output(int rank, std::string_view text) = 0;
};

/// One host's part in an attempt.
struct Post {
  PlannedHost host;
  AgentLink* agent = nullptr;
  HostLaunch launch;       ///< For the built-in trainer.
  SampleRequest sampling;  ///< Not sent if it names no GPU.
  /// The host's own paths of the data and the starting weights, if it is another host.
  std::optional<Supplied> remote;
  /// A stop signal there is about that host, which is shutting down, and not about the run.
  bool may_leave = false;
};

/// One start of a group of workers.
struct Attempt {
  std::vector<Post> posts;  ///< In the order of the ranks.
  std::string launcher;     ///< "mpirun" or "srun"
  Assignment assignment;
  RecoverySpec recovery;
  CheckpointWriter* writer = nullptr;  ///< A trial, which saves nothing, has none.
  StoredCheckpoint* start = nullptr;   ///< To go on from. Its files are closed once they are read.
};

/// How an attempt ended. It has either outcomes or a failure.
struct AttemptResult {
  std::vector<Outcome> outcomes;  ///< By rank.
  std::vector<Diagnosis> failure;
  int signal = 0;        ///< The one that cut the run short, if one did.
  bool trained = false;  ///< A step was done.

  /// The worker that the failure is about.
  struct Culprit {
    int rank = 0;
    Stage stage = Stage::joining;
    bool killed = false;  ///< From outside, which says nothing about its device.
  };
  std::optional<Culprit> culprit;

  /// Whether the failure is the loss of the host that it names.
  enum class Loss { none, perhaps_brief, lasting };
  Loss loss = Loss::none;
  bool unjoined = false;  ///< The workers of several hosts never came together.

  [[nodiscard]] int exit_code() const;
};

/// The signals that `supervise` acts on, for its queue.
[[nodiscard]] std::vector<int> supervised_signals();

/// Starts the workers and sees them to their end. When it returns, the agents are closed and no
/// process of the attempt is left on a host that can be reached.
[[nodiscard]] AttemptResult supervise(const Attempt& attempt, const SignalQueue& signals,
                                      RunListener& listener);

}  // namespace gpurun
