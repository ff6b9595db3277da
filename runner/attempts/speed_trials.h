#pragma once

#include <optional>
#include <vector>

#include "runner/plan/plan.h"
#include "runner/report/race.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/supervisor.h"
#include "trainer/checkpoint/training_state.h"

namespace gpurun {

/// Starts workers just to time them, and notes in the offer what that has shown, failures before
/// the first step included. It leaves the cluster with fresh agents. Any call may throw `Stopped`.
class SpeedTrials {
 public:
  SpeedTrials(const Job& job, const Blueprint& blueprint, const SignalQueue& signals,
              Cluster& cluster, Offer& offer)
      : job_(job), blueprint_(blueprint), signals_(signals), cluster_(cluster), offer_(offer) {}

  /// Measures the workers' speeds, if the job wants that and the offer does not have them.
  void balance();
  /// Times the CPU, one GPU, one host and all hosts, as far as those are there and differ, for
  /// about `seconds` each. The offer is left at the fastest.
  [[nodiscard]] std::vector<Contender> race(double seconds);
  /// Whether a race would have a choice to make.
  [[nodiscard]] bool has_choice() const { return extents().size() > 1; }

 private:
  [[nodiscard]] std::vector<Extent> extents() const;
  [[nodiscard]] Ending try_out(double seconds, Plan& plan);

  const Job& job_;
  const Blueprint& blueprint_;
  const SignalQueue& signals_;
  Cluster& cluster_;
  Offer& offer_;
};

/// Makes the trials that `device: fastest` and `resources.balance` ask for. A run that goes on from
/// `earlier` keeps what its own trials found, where that still applies.
void settle_offer(const Job& job, const Blueprint& blueprint, Cluster& cluster, Offer& offer,
                  const TrainingState* earlier);

}  // namespace gpurun
