#include "runner/plan/balance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/core/shares.h"

namespace gpurun {
namespace {

constexpr double kLeastImbalance = 1.1;
/// Of a row. A speed must be positive, but a worker may end up without rows.
constexpr double kLeastSpeed = 0.01;

/// A step of n rows takes `fixed + n * per_row` seconds.
struct Cost {
  double fixed = 0;
  double per_row = 0;
};

/// Where the fixed cost is nearly all, the rest is noise; so it counts for no more than this.
Cost cost_of(const StepTimes& pace, std::int64_t share) {
  constexpr double kMostFixed = 0.7;
  const auto rows = static_cast<double>(share);
  const double fixed =
      std::min(fixed_seconds(pace.one_row, pace.alone, share), kMostFixed * pace.alone);
  return {fixed, (pace.alone - fixed) / rows};
}

}  // namespace

std::vector<std::string> worker_ids_of(const Plan& plan) {
  std::vector<std::string> identities;
  identities.reserve(plan.workers.size());
  for (const PlannedWorker& worker : plan.workers) {
    identities.push_back(
        fmt::format("{} {} {}", worker.host, worker.device, worker.gpu ? worker.gpu->uuid : ""));
  }
  return identities;
}

bool wants_balance(const Job& job, const Plan& plan) {
  using Balance = ResourcesSpec::Balance;
  if (plan.workers.size() == 1 || job.resources.balance == Balance::even) return false;
  const PlannedWorker& first = plan.workers.front();
  return job.resources.balance == Balance::measured ||
         std::ranges::any_of(plan.workers, [&](const PlannedWorker& worker) {
           return worker.name != first.name || worker.role.threads != first.role.threads;
         });
}

std::vector<double> balanced_speeds(const Plan& plan, const std::vector<StepTimes>& paces) {
  std::vector<double> speeds(paces.size(), 1.0);
  const auto [quickest, slowest] = std::ranges::minmax(paces, {}, &StepTimes::alone);
  if (quickest.alone <= 0 || slowest.alone < kLeastImbalance * quickest.alone) return speeds;

  // With rows_i = (T - fixed_i) / per_row_i adding up to the batch, solve for the step's time T.
  std::vector<Cost> costs;
  double rows = 0;
  double rate = 0;
  for (std::size_t i = 0; i < paces.size(); ++i) {
    const Cost& cost = costs.emplace_back(cost_of(paces[i], plan.workers[i].share));
    rows += static_cast<double>(plan.workers[i].share) + cost.fixed / cost.per_row;
    rate += 1 / cost.per_row;
  }
  for (std::size_t i = 0; i < speeds.size(); ++i) {
    speeds[i] =
        std::max(std::round((rows / rate - costs[i].fixed) / costs[i].per_row), kLeastSpeed);
  }
  return speeds;
}

std::vector<double> with_two_rows_each(const std::vector<double>& speeds, std::int64_t batch_rows) {
  constexpr std::int64_t kLeast = 2;
  std::vector<std::int64_t> shares = divide_batch(batch_rows, speeds);
  if (std::ranges::min(shares) >= kLeast) return speeds;
  if (batch_rows < kLeast * std::ssize(shares)) return std::vector(speeds.size(), 1.0);
  while (std::ranges::min(shares) < kLeast) {
    --*std::ranges::max_element(shares);
    ++*std::ranges::min_element(shares);
  }
  return {shares.begin(), shares.end()};
}

double fixed_seconds(double one_row, double step, std::int64_t rows) {
  if (rows <= 1) return one_row > 0 ? step : 0;
  return std::clamp(one_row - (step - one_row) / static_cast<double>(rows - 1), 0.0,
                    std::max(step, 0.0));
}

}  // namespace gpurun
