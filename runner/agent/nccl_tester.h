#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/agent/probe_process.h"
#include "runner/devices/gpu_survey.h"

namespace gpurun {

/// One attempt at a sum by NCCL between GPUs.
struct NcclTest {
  std::string way;                     ///< "NCCL without peer-to-peer"
  std::string setting;                 ///< "NCCL_P2P_DISABLE=1"; empty for the first way.
  std::optional<std::string> failure;  ///< Empty if the sum was right.
};

/// Has a host's usable GPUs add up by NCCL, under a deadline and with the values checked, in each
/// way in turn until one works. One MIG instance stands for its card's others. It never waits.
class NcclTester {
 public:
  /// `environment` is the job's `env`.
  NcclTester(const GpuSurvey& survey, std::vector<EnvVariable> environment);

  void watch(std::vector<pollfd>& watched) const { probes_.watch(watched); }
  /// Call it at least once a heartbeat. Returns whether it is done.
  [[nodiscard]] bool advance();
  /// Empty without NCCL, or with fewer than two usable cards.
  [[nodiscard]] const std::vector<NcclTest>& tests() const { return tests_; }

 private:
  void begin_sum();
  void hear(std::size_t rank);

  std::vector<Gpu> gpus_;
  std::string nccl_;
  Probes probes_;
  std::vector<NcclTest> tests_;
  std::vector<ProbeProcess*> ranks_;  ///< Of the last test, while it is under way.
  std::map<std::size_t, Frame> shares_;
  std::size_t passed_ = 0;
};

}  // namespace gpurun
