#include "runner/report/speed_verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/plan/balance.h"
#include "runner/runs/checkpoints/run_totals.h"

namespace gpurun {
namespace {

/// Less is within the noise of these measurements.
constexpr double kLeastGain = 1.2;
constexpr double kLeastSavingShare = 0.05;
constexpr int kBatchFactor = 4;
/// For fewer gradients, a sum's time is mostly the link's latency.
constexpr std::int64_t kLeastBytesToHalve = std::int64_t{1} << 20;

struct Change {
  std::string advice;
  double gain = 0;
};

double busy_seconds(const TrainingOutcome& outcome) {
  return outcome.seconds.input + outcome.seconds.compute;
}

Verdict::Shares shares_of(const TrainingOutcome& outcome, std::int64_t rows) {
  const Timing& seconds = outcome.seconds;
  const double all = busy_seconds(outcome) + seconds.communication;
  if (all <= 0) return {};
  const auto steps = static_cast<double>(std::max<std::int64_t>(outcome.timed_steps, 1));
  const double overhead =
      steps * fixed_seconds(outcome.pace.one_row, seconds.compute / steps, rows);
  return {.input = seconds.input / all,
          .compute = (seconds.compute - overhead) / all,
          .communication = seconds.communication / all,
          .overhead = overhead / all};
}

/// Those that change the result by rounding at most. Each gain is 1 over the share of a step that
/// would be left.
std::vector<Change> changes_of_hardware(const Plan& plan,
                                        const std::vector<TrainingOutcome>& outcomes,
                                        const TrainingOutcome& busiest,
                                        const Verdict::Shares& shares) {
  const bool on_gpus = !plan.gpus().empty();
  const double by_rows = shares.input + shares.compute;
  std::vector<Change> changes;
  if (shares.input > shares.compute) {
    changes.push_back({on_gpus ? "room for the data: a GPU that holds it, more memory on the host, "
                                 "or a faster disk for XDG_CACHE_HOME"
                               : "enough memory to hold the prepared data, or a faster disk for "
                                 "XDG_CACHE_HOME",
                       1 / (1 - shares.input)});
  }
  if (const double on_cpu = outcomes.front().pace.on_cpu; on_cpu > 0) {
    changes.push_back({"the CPU: --set resources.device=cpu",
                       busiest.seconds.loop / static_cast<double>(busiest.timed_steps) / on_cpu});
  }
  if (outcomes.size() == 1) return changes;

  const auto workers = static_cast<double>(outcomes.size());
  if (plan.hosts.size() > 1) {
    changes.push_back({"one host, or a faster network in resources.network",
                       1 / (shares.overhead + by_rows * static_cast<double>(plan.hosts.size()))});
  } else if (on_gpus) {
    changes.push_back({"one GPU: --set resources.gpus=1 --set resources.workers=1",
                       1 / (shares.overhead + by_rows * workers)});
  } else {
    int threads = 0;
    for (const PlannedWorker& worker : plan.workers) threads += worker.role.threads;
    changes.push_back({fmt::format("one worker with the threads of all: --set resources.workers=1 "
                                   "--set resources.threads={}",
                                   threads),
                       1 / (shares.overhead + by_rows)});
  }
  if (!plan.bf16_gradients && plan.gradient_bytes >= kLeastBytesToHalve &&
      (on_gpus || plan.hosts.size() > 1)) {
    // Under sharding, half of the bytes are weights.
    const double saved = plan.savings.sharding == Sharding::none ? 0.5 : 0.25;
    changes.push_back(
        {"gradients of half the size, which also rounds them: --set "
         "train.gradient_precision=bf16",
         1 / (1 - shares.communication * saved)});
  }
  const auto is_measured = [](const PlannedWorker& worker) { return worker.role.speed != 1; };
  if (std::ranges::any_of(plan.workers, is_measured)) return changes;
  // Rows would go to each worker in proportion to the rate that it has shown.
  double rate = 0;
  double rows = 0;
  for (const TrainingOutcome& outcome : outcomes) {
    rows += static_cast<double>(outcome.samples);
    rate += static_cast<double>(outcome.samples) / std::max(busy_seconds(outcome), 1e-9);
  }
  const double busy = rows / rate / busy_seconds(busiest);
  changes.push_back({"shares by speed: --set resources.balance=measured",
                     1 / (shares.communication + busy * (1 - shares.communication))});
  return changes;
}

Change best_change(const Plan& plan, const std::vector<TrainingOutcome>& outcomes,
                   const TrainingOutcome& busiest, const Verdict::Shares& shares) {
  const std::vector<Change> changes = changes_of_hardware(plan, outcomes, busiest, shares);
  Change best = changes.empty() ? Change{} : *std::ranges::max_element(changes, {}, &Change::gain);
  std::int64_t batch = 0;
  for (const PlannedWorker& worker : plan.workers) batch += worker.share;
  const double per_step = shares.overhead + shares.communication;
  // No batch is larger than the training rows.
  const std::int64_t larger = std::min(kBatchFactor * batch, std::max(plan.training_rows, batch));
  const double by_batch =
      1 / (1 - per_step + per_step * static_cast<double>(batch) / static_cast<double>(larger));
  // Another batch is another experiment, so it has to be well ahead.
  if (by_batch >= kLeastGain && (best.gain < kLeastGain || by_batch > 1.5 * best.gain)) {
    return {fmt::format("a larger batch, which also changes what is learned: --set "
                        "train.batch_size={}",
                        larger),
            by_batch};
  }
  if (best.gain >= kLeastGain) return best;
  return {plan.gpus().empty() ? "a GPU, or more cores" : "more GPUs, or faster ones"};
}

std::string format_flops(double flops) {
  constexpr std::array kPrefixes = {"M", "G", "T", "P"};
  std::size_t prefix = 0;
  flops /= 1e6;
  while (flops >= 999.5 && prefix + 1 < kPrefixes.size()) {
    flops /= 1e3;
    ++prefix;
  }
  return fmt::format("{:.3g} {}FLOP/s", flops, kPrefixes.at(prefix));
}

Verdict judge_training(const Plan& plan, const std::vector<TrainingOutcome>& outcomes,
                       double startup) {
  const auto busiest = std::ranges::max_element(outcomes, {}, busy_seconds);
  const std::int64_t rows =
      plan.workers.at(static_cast<std::size_t>(busiest - outcomes.begin())).share;
  const double loop = combine_timings(work_done_in(outcomes)).loop;
  Verdict verdict{.shares = shares_of(*busiest, rows)};
  for (const TrainingOutcome& outcome : outcomes)
    verdict.flops_per_second += loop > 0 ? outcome.flops / loop : 0;
  if (loop <= 0 || startup > loop) {
    verdict.bound_by = "overhead";
    verdict.message =
        fmt::format("starting took {} and training {}, so faster devices would gain little",
                    format_seconds(startup), format_seconds(loop));
    return verdict;
  }
  struct Part {
    double share;
    const char* name;
    const char* doing;
  };
  const Verdict::Shares& shares = verdict.shares;
  const Part largest = std::ranges::max(
      {Part{shares.compute, "compute", "computing"},
       Part{shares.input, "input", "waiting for rows"},
       Part{shares.communication, "communication", "exchanging gradients"},
       Part{shares.overhead, "overhead", "the fixed cost of each step, since batches are small"}},
      {}, &Part::share);
  verdict.bound_by = largest.name;
  verdict.message =
      fmt::format("{:.0f}% of the training time went on {}", 100 * largest.share, largest.doing);
  Change change = best_change(plan, outcomes, *busiest, shares);
  verdict.advice = std::move(change.advice);
  verdict.gain = change.gain;
  return verdict;
}

}  // namespace

Verdict judge_speed(const Plan& plan, const std::vector<TrainingOutcome>& outcomes,
                    double startup) {
  Verdict verdict = judge_training(plan, outcomes, startup);
  const Timing seconds = combine_timings(work_done_in(outcomes));
  // Every run makes one checkpoint, at its end.
  const std::int64_t count = outcomes.front().checkpoints;
  if (count <= 1 || seconds.checkpoint <= kLeastSavingShare * seconds.loop) return verdict;
  verdict.message += fmt::format("; saving {} took another {}", pluralize(count, "checkpoint"),
                                 format_seconds(seconds.checkpoint));
  if (seconds.checkpoint > std::max(seconds.loop, startup)) verdict.bound_by = "checkpoint";
  const double gain = (seconds.loop + seconds.checkpoint) /
                      (seconds.loop + seconds.checkpoint / static_cast<double>(count));
  if (gain >= std::max(kLeastGain, verdict.gain) && seconds.loop + seconds.checkpoint > startup) {
    verdict.advice = "fewer checkpoints: --set checkpoint.every=auto";
    verdict.gain = gain;
  }
  return verdict;
}

std::string describe_verdict(const Verdict& verdict) {
  std::string text = fmt::format("  {}\n", verdict.message);
  if (verdict.advice.empty()) return text;
  const Verdict::Shares& shares = verdict.shares;
  text +=
      fmt::format("  input {:.0f}%, compute {:.0f}%, communication {:.0f}%, overhead {:.0f}%; {}\n",
                  100 * shares.input, 100 * shares.compute, 100 * shares.communication,
                  100 * shares.overhead, format_flops(verdict.flops_per_second));
  const std::string gain =
      verdict.gain > 0 ? fmt::format(" (up to {:.1f} times)", verdict.gain) : "";
  return text + fmt::format("  to go faster{}: {}\n", gain, verdict.advice);
}

}  // namespace gpurun
