#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "common/protocol/messages.h"
#include "runner/devices/gpu_survey.h"
#include "runner/plan/plan.h"
#include "runner/supervise/agent_link.h"

// An attempt is one start of a group of workers, be they the built-in trainer's or a `command`'s.
namespace gpurun {

/// One host's part in an attempt.
struct AttemptHost {
  PlannedHost plan;
  AgentLink* agent = nullptr;
  SampleRequest sampling;  ///< Not sent if it names no GPU.
  /// The host's own paths of the data and the starting weights, if it is another host.
  std::optional<DataReady> remote;
  /// A stop signal there is about that host, which is shutting down, and not about the run.
  bool may_leave = false;
  bool has_lease = false;  ///< Its agent holds GPUs.
};

enum class Stream { output, errors };

/// Whoever records and shows an attempt. No call may block for long.
class AttemptListener {
 public:
  AttemptListener() = default;
  AttemptListener(const AttemptListener&) = delete;
  AttemptListener& operator=(const AttemptListener&) = delete;
  virtual ~AttemptListener() = default;

  /// The workers are on their way, so work done now does not delay them.
  virtual void launched() {}
  virtual void worker_started(int /*rank*/, int /*pid*/) {}
  /// With no rank, it is the launcher's.
  virtual void output(int /*rank*/, Stream /*stream*/, std::string_view /*text*/) {}
  virtual void sampled(const std::vector<GpuSample>& /*samples*/) {}
  virtual void stopping(int /*signal*/) {}
  /// After each turn of the loop, and so at least once a heartbeat.
  virtual void tick() {}

  // Only the built-in trainer tells of these.
  virtual void training_started() {}
  virtual void progressed(const Progress& /*progress*/) {}
  virtual void measured(const std::vector<MetricsRecord>& /*measurements*/) {}
  virtual void saved(CheckpointEnd&& /*end*/) {}
  virtual void fell_back(const Notice& /*notice*/) {}

  // These are only for a `command`.
  virtual void worker_ended(int /*rank*/, const ExitStatus& /*status*/) {}
  /// The workers that are left have been told to stop, because of this.
  virtual void failing(const Diagnosis& /*diagnosis*/) {}
  /// The workers have been told to stop, for the reason in `AttemptResult::regroup`.
  virtual void regrouping(const std::string& /*reason*/) {}
  /// Whether so much output waits for its reader that the workers should wait too.
  [[nodiscard]] virtual bool is_behind() const { return false; }
  /// Lists what it waits to write to.
  virtual void watch(std::vector<pollfd>& /*watched*/) const {}
};

/// How an attempt ended.
struct AttemptResult {
  std::vector<Diagnosis> failure;
  int signal = 0;  ///< The one that cut the run short, if one did.

  /// Whether the failure is the loss of the host that it names.
  enum class Loss { none, perhaps_brief, lasting };
  Loss loss = Loss::none;

  /// Whether the failure costs a restart, is mended by none, or is gpurun's to make up for.
  enum class Retry { counted, never, free };
  Retry retry = Retry::counted;
  /// If not empty, the workers were stopped in order to start again with others, for this reason.
  std::string regroup;

  // Of the built-in trainer, which has either outcomes or a failure.
  std::vector<TrainingOutcome> outcomes;  ///< By rank.
  bool trained = false;                   ///< A step was done.
  bool unjoined = false;                  ///< The workers of several hosts never came together.
  struct Culprit {
    int rank = 0;
    Stage stage = Stage::joining;
    bool killed = false;  ///< From outside, which says nothing about its device.
  };
  std::optional<Culprit> culprit;  ///< The worker that the failure is about.

  // Of a `command`, as in `CommandFailure`. Without them, the fault's name and exit code are used.
  std::optional<std::string> kind;
  std::optional<int> rank;
  std::optional<int> code;

  [[nodiscard]] int exit_code() const {
    if (signal != 0) return 128 + signal;
    return failure.empty() ? 0 : code.value_or(gpurun::exit_code(failure.front().fault));
  }
};

}  // namespace gpurun
