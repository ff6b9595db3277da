#include "runner/workload/device_benchmark.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runner/plan/balance.h"
#include "runner/supervise/failed_gpus.h"
#include "runner/supervise/next_fallback.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/attempt_setup.h"

namespace gpurun {
namespace {

constexpr double kBalanceSeconds = 0.4;
constexpr double kCompareSeconds = 0.3;

/// From the most hardware to the least.
constexpr std::array kDeviceLimits = {
    DeviceLimit{}, DeviceLimit{.one_host = true}, DeviceLimit{.one_host = true, .one_gpu = true},
    DeviceLimit{.cpu = true}, DeviceLimit{.cpu = true, .one_host = true}};

/// Nothing where the job does not fit.
std::optional<Plan> plan_within(const Job& job, const TrainingSetup& setup, Hardware hardware,
                                DeviceLimit device_limit) {
  hardware.device_limit = device_limit;
  try {
    return make_plan(job, setup, std::move(hardware));
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool has_workers_like(const Plan& plan, const std::vector<StoredWorker>& earlier) {
  return std::ranges::equal(plan.workers, earlier, {}, &PlannedWorker::device,
                            &StoredWorker::device);
}

/// False if the workers that the checkpoint is from are not to be had.
bool take_earlier_limit(const Job& job, const TrainingSetup& setup, Hardware& hardware,
                        const TrainingState& earlier) {
  for (const DeviceLimit& device_limit : kDeviceLimits) {
    const std::optional<Plan> plan = plan_within(job, setup, hardware, device_limit);
    if (!plan || !has_workers_like(*plan, earlier.workers)) continue;
    hardware.device_limit = device_limit;
    return true;
  }
  return false;
}

}  // namespace

AttemptResult DeviceBenchmark::time_steps(double seconds, Plan& plan) {
  while (true) {
    plan = make_plan(job_, setup_, hardware_);
    TrainerAttempt attempt = trainer_attempt(job_, setup_, plan, cluster_);
    attempt.assignment.trial_seconds = seconds;
    AttemptListener nobody;
    AttemptResult result = supervise_trainer(attempt, signals_, nobody);
    if (result.signal != 0)
      throw Stopped{result.signal};  // NOLINT(bugprone-std-exception-baseclass)
    const std::optional<Hardware> fallback = next_fallback(hardware_, plan, result);
    if (fallback) hardware_ = *fallback;
    result.failure = name_devices(plan, result);
    cluster_.reconnect([this] { throw_if_stopped(signals_); });
    cluster_.renew_leases();
    cluster_.send_data(setup_);
    cluster_.update(hardware_);
    if (!fallback) return result;
  }
}

void DeviceBenchmark::balance() {
  Plan plan = make_plan(job_, setup_, hardware_);
  if (!wants_balance(job_, plan) || hardware_.speeds.workers == worker_ids_of(plan)) return;
  hardware_.speeds = {};
  const AttemptResult result = time_steps(kBalanceSeconds, plan);
  if (result.outcomes.empty()) {
    hardware_.notices.push_back(describe_failed_benchmark(result.failure.front()));
    return;
  }
  std::vector<StepTimes> step_times;
  step_times.reserve(result.outcomes.size());
  for (const TrainingOutcome& outcome : result.outcomes) step_times.push_back(outcome.pace);
  hardware_.speeds = {worker_ids_of(plan), balanced_speeds(plan, step_times)};
  if (setup_.network.has_batch_norm) {
    hardware_.speeds.values = with_two_rows_each(hardware_.speeds.values, setup_.batch_rows);
  }
}

std::vector<DeviceLimit> DeviceBenchmark::limits() const {
  std::vector<DeviceLimit> limits;
  std::vector<std::vector<std::string>> seen;
  // From the most hardware down, so that a plan keeps the reasons for what it does without.
  for (const DeviceLimit& device_limit : kDeviceLimits) {
    const std::optional<Plan> plan = plan_within(job_, setup_, hardware_, device_limit);
    if (!plan || std::ranges::count(seen, worker_ids_of(*plan)) > 0) continue;
    seen.push_back(worker_ids_of(*plan));
    limits.insert(limits.begin(), device_limit);
  }
  return limits;
}

std::vector<BenchmarkEntry> DeviceBenchmark::compare(double seconds) {
  std::vector<BenchmarkEntry> entries;
  std::vector<std::pair<DeviceLimit, Speeds>> settings;
  for (const DeviceLimit device_limit : limits()) {
    hardware_.device_limit = device_limit;
    balance();
    BenchmarkEntry& entry = entries.emplace_back();
    const AttemptResult result = time_steps(seconds, entry.plan);
    for (const TrainingOutcome& outcome : result.outcomes) {
      entry.step_seconds = std::max(entry.step_seconds, outcome.pace.step);
    }
    if (result.outcomes.empty()) entry.failure = result.failure.front();
    settings.emplace_back(device_limit, hardware_.speeds);
  }
  const std::optional<std::size_t> best = fastest_of(entries);
  std::tie(hardware_.device_limit, hardware_.speeds) =
      best ? settings[*best] : std::pair<DeviceLimit, Speeds>();
  return entries;
}

void benchmark_if_asked(const Job& job, const TrainingSetup& setup, Cluster& cluster,
                        Hardware& hardware, const TrainingState* earlier,
                        const SignalQueue* signals) {
  const bool fastest = job.resources.device == ResourcesSpec::Device::fastest;
  const bool compares =
      fastest && (earlier == nullptr || !take_earlier_limit(job, setup, hardware, *earlier));
  const bool is_alone =
      hardware.hosts.size() == 1 && hardware.hosts.front().survey.gpus.size() <= 1;
  // The usual job needs no second plan to show that it needs no benchmark.
  if (!compares && is_alone && job.resources.balance != ResourcesSpec::Balance::measured) return;

  const Plan plan = make_plan(job, setup, hardware);
  if (earlier != nullptr && wants_balance(job, plan) && has_workers_like(plan, earlier->workers)) {
    hardware.speeds = {.workers = worker_ids_of(plan)};
    for (const StoredWorker& worker : earlier->workers)
      hardware.speeds.values.push_back(worker.speed);
    hardware.notices.push_back({.cause = "shares_kept",
                                .message = "the workers keep the shares that the checkpoint was "
                                           "trained with, and are not timed again",
                                .remedy = "add --fresh for a new run with a new trial"});
  }
  std::optional<SignalQueue> own;
  if (signals == nullptr) signals = &own.emplace(trainer_signals());
  DeviceBenchmark benchmark(job, setup, *signals, cluster, hardware);
  if (compares && benchmark.has_choice()) {
    const std::vector<BenchmarkEntry> entries = benchmark.compare(kCompareSeconds);
    hardware.notices.push_back(describe_benchmark_choice(setup, entries));
  } else {
    benchmark.balance();
  }
}

}  // namespace gpurun
