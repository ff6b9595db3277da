#pragma once

#include <optional>
#include <vector>

#include "runner/plan/plan.h"
#include "runner/report/benchmark_table.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/trainer_supervisor.h"
#include "trainer/state/training_state.h"

namespace gpurun {

/// Starts workers just to time them, and records the results in `hardware`, failures before
/// the first step included. It leaves the cluster with fresh agents. Any call may throw `Stopped`.
class DeviceBenchmark {
 public:
  DeviceBenchmark(const Job& job, const TrainingSetup& setup, const SignalQueue& signals,
                  Cluster& cluster, Hardware& hardware)
      : job_(job), setup_(setup), signals_(signals), cluster_(cluster), hardware_(hardware) {}

  /// Measures the workers' speeds, if the job wants that and `hardware.speeds` lacks them.
  void balance();
  /// Times the CPU, one GPU, one host and all hosts, as far as those are there and differ, for
  /// about `seconds` each. `hardware.device_limit` is left at the fastest.
  [[nodiscard]] std::vector<BenchmarkEntry> compare(double seconds);
  /// Whether `compare` would have a choice to make.
  [[nodiscard]] bool has_choice() const { return limits().size() > 1; }

 private:
  [[nodiscard]] std::vector<DeviceLimit> limits() const;
  [[nodiscard]] AttemptResult time_steps(double seconds, Plan& plan);

  const Job& job_;
  const TrainingSetup& setup_;
  const SignalQueue& signals_;
  Cluster& cluster_;
  Hardware& hardware_;
};

/// Makes the benchmarks that `device: fastest` and `resources.balance` ask for. A run that goes on
/// from `earlier` keeps what its own benchmarks found, where that still applies.
void benchmark_if_asked(const Job& job, const TrainingSetup& setup, Cluster& cluster,
                        Hardware& hardware, const TrainingState* earlier,
                        const SignalQueue* signals = nullptr);

}  // namespace gpurun
