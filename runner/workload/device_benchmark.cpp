#include "runner/workload/device_benchmark.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runner/plan/balance.h"
#include "runner/supervise/next_fallback.h"
#include "runner/workload/grouping.h"

namespace gpurun {
namespace {

constexpr double kBalanceSeconds = 0.4;
constexpr double kRaceSeconds = 0.3;

/// From the most hardware to the least.
constexpr std::array kExtents = {
    DeviceLimit{}, DeviceLimit{.one_host = true}, DeviceLimit{.one_host = true, .one_gpu = true},
    DeviceLimit{.cpu = true}, DeviceLimit{.cpu = true, .one_host = true}};

class Unheard final : public RunListener {
 public:
  void launched() override {}
  void worker_started(int /*rank*/, int /*pid*/) override {}
  void training_started() override {}
  void progressed(const Progress& /*progress*/) override {}
  void measured(const std::vector<Measurement>& /*measurements*/) override {}
  void saved(CheckpointEnd /*end*/) override {}
  void fell_back(const Notice& /*notice*/) override {}
  void sampled(const std::vector<GpuSample>& /*samples*/) override {}
  void output(int /*rank*/, std::string_view /*text*/) override {}
  void stopping(int /*signal*/) override {}
  void tick() override {}
};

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

bool has_workers_like(const Plan& plan, const std::vector<WorkerSketch>& earlier) {
  return std::ranges::equal(plan.workers, earlier, {}, &PlannedWorker::device,
                            &WorkerSketch::device);
}

/// False if the workers that the checkpoint is from are not to be had.
bool take_earlier_extent(const Job& job, const TrainingSetup& setup, Hardware& hardware,
                         const TrainingState& earlier) {
  for (const DeviceLimit& device_limit : kExtents) {
    const std::optional<Plan> plan = plan_within(job, setup, hardware, device_limit);
    if (!plan || !has_workers_like(*plan, earlier.workers)) continue;
    hardware.device_limit = device_limit;
    return true;
  }
  return false;
}

}  // namespace

AttemptResult DeviceBenchmark::try_out(double seconds, Plan& plan) {
  while (true) {
    plan = make_plan(job_, setup_, hardware_);
    Attempt attempt = make_attempt(job_, setup_, plan, cluster_);
    attempt.assignment.trial_seconds = seconds;
    Unheard listener;
    AttemptResult ending = supervise(attempt, signals_, listener);
    if (ending.signal != 0)
      throw Stopped{ending.signal};  // NOLINT(bugprone-std-exception-baseclass)
    std::optional<Hardware> left = next_fallback(hardware_, plan, ending);
    const bool all_reduce_fallbacks = left.has_value();
    if (left) hardware_ = std::move(*left);
    ending.failure = name_devices(plan, ending);
    regroup(job_, setup_, signals_, cluster_, hardware_, false);
    if (!all_reduce_fallbacks) return ending;
  }
}

void DeviceBenchmark::balance() {
  Plan plan = make_plan(job_, setup_, hardware_);
  if (!wants_balance(job_, plan) || hardware_.speeds.workers == identities_of(plan)) return;
  hardware_.speeds = {};
  const AttemptResult ending = try_out(kBalanceSeconds, plan);
  if (ending.outcomes.empty()) {
    hardware_.notices.push_back(describe_failed_trial(ending.failure.front()));
    return;
  }
  std::vector<StepTimes> paces;
  paces.reserve(ending.outcomes.size());
  for (const Outcome& outcome : ending.outcomes) paces.push_back(outcome.pace);
  hardware_.speeds = {identities_of(plan), balanced_speeds(plan, paces)};
  if (setup_.network.has_batch_norm) {
    hardware_.speeds.values = with_two_rows_each(hardware_.speeds.values, setup_.batch_rows);
  }
}

std::vector<DeviceLimit> DeviceBenchmark::extents() const {
  std::vector<DeviceLimit> extents;
  std::vector<std::vector<std::string>> seen;
  // From the most hardware down, so that a plan keeps the reasons for what it does without.
  for (const DeviceLimit& device_limit : kExtents) {
    const std::optional<Plan> plan = plan_within(job_, setup_, hardware_, device_limit);
    if (!plan || std::ranges::count(seen, identities_of(*plan)) > 0) continue;
    seen.push_back(identities_of(*plan));
    extents.insert(extents.begin(), device_limit);
  }
  return extents;
}

std::vector<BenchmarkEntry> DeviceBenchmark::race(double seconds) {
  std::vector<BenchmarkEntry> contenders;
  std::vector<std::pair<DeviceLimit, Speeds>> settings;
  for (const DeviceLimit device_limit : extents()) {
    hardware_.device_limit = device_limit;
    balance();
    BenchmarkEntry& contender = contenders.emplace_back();
    const AttemptResult ending = try_out(seconds, contender.plan);
    for (const Outcome& outcome : ending.outcomes) {
      contender.step_seconds = std::max(contender.step_seconds, outcome.pace.step);
    }
    if (ending.outcomes.empty()) contender.failure = ending.failure.front();
    settings.emplace_back(device_limit, hardware_.speeds);
  }
  const std::optional<std::size_t> best = winner_of(contenders);
  std::tie(hardware_.device_limit, hardware_.speeds) =
      best ? settings[*best] : std::pair<DeviceLimit, Speeds>();
  return contenders;
}

void settle_offer(const Job& job, const TrainingSetup& setup, Cluster& cluster, Hardware& hardware,
                  const TrainingState* earlier) {
  const bool fastest = job.resources.device == ResourcesSpec::Device::fastest;
  const bool races =
      fastest && (earlier == nullptr || !take_earlier_extent(job, setup, hardware, *earlier));
  const bool is_alone =
      hardware.hosts.size() == 1 && hardware.hosts.front().survey.gpus.size() <= 1;
  // The usual job needs no second plan to show that it needs no trial.
  if (!races && is_alone && job.resources.balance != ResourcesSpec::Balance::measured) return;

  const Plan plan = make_plan(job, setup, hardware);
  if (earlier != nullptr && wants_balance(job, plan) && has_workers_like(plan, earlier->workers)) {
    hardware.speeds = {.workers = identities_of(plan)};
    for (const WorkerSketch& worker : earlier->workers)
      hardware.speeds.values.push_back(worker.speed);
    hardware.notices.push_back({.cause = "shares_kept",
                                .message = "the workers keep the shares that the checkpoint was "
                                           "trained with, and are not timed again",
                                .remedy = "add --fresh for a new run with a new trial"});
  }
  const SignalQueue signals(supervised_signals());
  DeviceBenchmark trials(job, setup, signals, cluster, hardware);
  if (races && trials.has_choice()) {
    const std::vector<BenchmarkEntry> contenders = trials.race(kRaceSeconds);
    hardware.notices.push_back(describe_benchmark_choice(setup, contenders));
  } else {
    trials.balance();
  }
}

}  // namespace gpurun
