#pragma once

#include <list>
#include <optional>
#include <vector>

#include "common/core/clocks.h"
#include "runner/agent/gpu_surveyor.h"
#include "runner/agent/nccl_tester.h"

namespace gpurun {

/// The part of an agent that answers the requests in gpu_messages.h. It never waits: whatever
/// touches the driver or NVML runs in a probe.
class GpuHandler {
 public:
  /// `lease` must outlive it.
  explicit GpuHandler(GpuLease& lease) : lease_(lease) {}

  /// False if the frame is not one of its requests.
  bool accept(const Frame& frame);
  void watch(std::vector<pollfd>& watched) const;
  /// What there is to tell the supervisor.
  [[nodiscard]] std::vector<Frame> take_news();

  [[nodiscard]] bool surveying() const { return surveying_; }

 private:
  /// Whether `survey_` is complete.
  [[nodiscard]] bool advance_survey();
  [[nodiscard]] Turn answer(const AskForTurn& question);

  GpuLease& lease_;
  std::optional<Turn> turn_;  ///< Not yet told.
  Stopwatch since_asked_;
  // The last of each list is in use. The others stay, since their end may wait for a probe.
  std::list<GpuSurveyor> surveyors_;
  std::list<Probes> samplers_;
  ProbeProcess* sampler_ = nullptr;
  SurveyRequest request_;
  std::optional<GpuSurvey> survey_;
  std::optional<NcclTester> links_;
  bool surveying_ = false;
};

/// A reading in the user's terms.
[[nodiscard]] GpuSample sample_of(const probe::Reading& reading);

}  // namespace gpurun
