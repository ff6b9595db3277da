#pragma once

#include <optional>
#include <vector>

#include "runner/agent/gpu_messages.h"
#include "runner/agent/probe_process.h"

namespace gpurun {

/// A survey in progress, as part of an event loop that also wakes on SIGCHLD and once a heartbeat.
/// One probe lists the GPUs, while others ask NVML and load the libraries; then one for each GPU
/// of the lease computes on it. A library that fails ends its probe, and a new one tries the next
/// copy.
class GpuSurveyor {
 public:
  /// `lease` must outlive it.
  GpuSurveyor(SurveyRequest request, GpuLease& lease);

  void watch(std::vector<pollfd>& watched) const { probes_.watch(watched); }
  /// Never waits. True once `seen` is complete, and no probe that can be ended holds a GPU.
  [[nodiscard]] bool advance();
  void cancel() { probes_.stop(); }

  [[nodiscard]] const ProbeResults& seen() const { return seen_; }

 private:
  /// The probe that is testing one GPU.
  struct Attempt {
    ProbeProcess* process = nullptr;  ///< Null when the test is over.
    probe::TestGpu request;
    std::size_t passed = 0;  ///< Stages.
  };

  [[nodiscard]] bool list();
  void search();
  [[nodiscard]] bool identify();
  void begin_tests();
  void take_lease();
  [[nodiscard]] GpuLibrary next_library(const char* library, const GpuTest& test) const;
  [[nodiscard]] Attempt begin_attempt(GpuTest& test);
  void follow(Attempt& attempt, GpuTest& test);

  SurveyRequest request_;
  GpuLease& lease_;
  Probes probes_;
  ProbeResults seen_;
  ProbeProcess& lister_;
  ProbeProcess& nvml_;
  std::vector<ProbeProcess*> identifiers_;        ///< By copy; null where its name tells enough.
  std::optional<std::vector<Attempt>> attempts_;  ///< By test.
};

}  // namespace gpurun
