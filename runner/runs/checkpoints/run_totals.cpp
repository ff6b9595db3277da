#include "runner/runs/checkpoints/run_totals.h"

#include <algorithm>
#include <utility>

namespace gpurun {

bool RunTotals::Worker::is_in(const Plan& plan) const {
  if (rank < 0 || rank >= std::ssize(plan.workers)) return false;
  const PlannedWorker& planned = plan.workers[rank];
  return planned.device == device && (name.empty() || planned.name == name);
}

RunTotals RunTotals::plus(const Plan& plan, const std::vector<WorkDone>& work_done) const {
  RunTotals sum = *this;
  for (std::int64_t rank = 0; rank < std::ssize(work_done); ++rank) {
    const PlannedWorker& planned = plan.workers.at(rank);
    auto worker = std::ranges::find_if(
        sum.workers, [&](const Worker& one) { return one.rank == rank && one.is_in(plan); });
    if (worker == sum.workers.end()) worker = sum.workers.insert(worker, {rank, planned.device});
    worker->name = planned.name;
    worker->samples += work_done[rank].samples;
    sum.timed_samples += work_done[rank].samples;
  }
  const Timing group = combine_timings(work_done);
  for (const auto part : {&Timing::loop, &Timing::input, &Timing::compute, &Timing::communication,
                          &Timing::evaluation, &Timing::checkpoint}) {
    sum.seconds.*part += group.*part;
  }
  return sum;
}

std::int64_t RunTotals::samples_of(const Plan& plan, std::size_t rank) const {
  const auto worker = std::ranges::find_if(workers, [&](const Worker& one) {
    return std::cmp_equal(one.rank, rank) && one.is_in(plan);
  });
  return worker != workers.end() ? worker->samples : 0;
}

double RunTotals::samples_per_second() const {
  return seconds.loop > 0 ? static_cast<double>(timed_samples) / seconds.loop : 0;
}

std::vector<WorkDone> work_done_in(const std::vector<TrainingOutcome>& outcomes) {
  std::vector<WorkDone> work_done;
  work_done.reserve(outcomes.size());
  for (const TrainingOutcome& outcome : outcomes)
    work_done.push_back({outcome.samples, outcome.seconds});
  return work_done;
}

Timing combine_timings(const std::vector<WorkDone>& work_done) {
  Timing all;
  const auto workers = static_cast<double>(work_done.size());
  for (const auto& [samples, seconds] : work_done) {
    all.loop = std::max(all.loop, seconds.loop);
    all.input += seconds.input / workers;
    all.compute += seconds.compute / workers;
    all.communication += seconds.communication / workers;
    all.evaluation += seconds.evaluation / workers;
    all.checkpoint = std::max(all.checkpoint, seconds.checkpoint);
  }
  return all;
}

}  // namespace gpurun
