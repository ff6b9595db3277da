#include "runner/report/benchmark_table.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/units.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr double kClearGain = 1.05;

std::string label_of(const Plan& plan) {
  const auto gpus = std::ssize(plan.gpus());
  std::string label = gpus == 0 ? "the CPU" : pluralize(gpus, "GPU");
  if (plan.hosts.size() > 1) return label + " of " + pluralize(std::ssize(plan.hosts), "host");
  return plan.names_hosts ? label + " of " + plan.hosts.front().name : label;
}

double rate_of(const TrainingSetup& setup, const BenchmarkEntry& entry) {
  return entry.failure ? 0 : static_cast<double>(setup.batch_rows) / entry.step_seconds;
}

/// The values of `--set` that give an entry's devices to a job that asks for `asked`. `most` is
/// the entry with all.
std::vector<std::string> settings_for(const Plan& plan, const Plan& most,
                                      const ResourcesSpec& asked) {
  std::vector<std::string> settings;
  const std::vector<Gpu> gpus = plan.gpus();
  const bool asks_cpu = asked.device == ResourcesSpec::Device::cpu;
  const bool asks_gpu = asked.device == ResourcesSpec::Device::gpu;
  if (gpus.empty() && !asks_cpu && (asks_gpu || !most.gpus().empty())) {
    settings.emplace_back("resources.device=cpu");
  }
  if (!gpus.empty() && asks_cpu) settings.emplace_back("resources.device=auto");
  if (plan.workers.size() == 1 && asked.workers > 1) settings.emplace_back("resources.workers=1");
  if (gpus.size() == 1 && most.gpus(plan.hosts.front().name).size() > 1) {
    settings.push_back(fmt::format("resources.gpus=[{}]", gpus.front().index));
  }
  if (plan.hosts.size() == 1 && most.hosts.size() > 1) {
    settings.push_back(fmt::format("resources.hosts=[{}]", plan.hosts.front().name));
  }
  return settings;
}

std::string reason_of(const Diagnosis& failure) { return first_line(with_place(failure)); }

}  // namespace

std::optional<std::size_t> fastest_of(const std::vector<BenchmarkEntry>& entries) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].failure) continue;
    if (!best || kClearGain * entries[i].step_seconds < entries[*best].step_seconds) best = i;
  }
  return best;
}

std::string describe_benchmark(const TrainingSetup& setup, const ResourcesSpec& asked,
                               const std::vector<BenchmarkEntry>& entries) {
  std::vector<std::vector<std::string>> rows = {{"devices", "workers", "rows/s", "all steps"}};
  std::string failures;
  for (const BenchmarkEntry& one : entries) {
    const bool failed = one.failure.has_value();
    rows.push_back(
        {label_of(one.plan), std::to_string(one.plan.workers.size()),
         failed ? "failed" : format_count(std::llround(rate_of(setup, one))),
         failed ? "" : format_seconds(one.step_seconds * static_cast<double>(setup.total_steps))});
    if (one.failure)
      failures += escape(label_of(one.plan) + " failed: " + reason_of(*one.failure)) + '\n';
  }
  std::string text = format_table(rows, "lrrr") + failures;
  const std::optional<std::size_t> best = fastest_of(entries);
  if (!best) return text;
  const Plan& plan = entries[*best].plan;
  std::string options;
  for (const std::string& setting : settings_for(plan, entries.back().plan, asked)) {
    options += " --set " + shell_quote(setting);
  }
  text += escape(fmt::format("Use {}{}", label_of(plan),
                             options.empty() ? ", as the job does." : ":" + options)) +
          '\n';
  if (const Plan& most = entries.back().plan; most.gpus().empty()) {
    text += escape("No GPU was timed: " + most.reason) + '\n';
  }
  return text;
}

std::string benchmark_json(const TrainingSetup& setup, const ResourcesSpec& asked,
                           const std::vector<BenchmarkEntry>& entries) {
  Json json = {{"format", 1}, {"batch_size", setup.batch_rows}, {"steps", setup.total_steps}};
  for (const BenchmarkEntry& one : entries) {
    json["candidates"].push_back({{"name", label_of(one.plan)},
                                  {"device", one.plan.workers.front().device},
                                  {"hosts", one.plan.hosts.size()},
                                  {"workers", one.plan.workers.size()},
                                  {"samples_per_second", rate_of(setup, one)},
                                  {"set", settings_for(one.plan, entries.back().plan, asked)},
                                  {"error", one.failure ? Json(reason_of(*one.failure)) : Json()}});
  }
  const std::optional<std::size_t> best = fastest_of(entries);
  json["fastest"] = best ? Json(label_of(entries[*best].plan)) : Json();
  return json_text(json);
}

Notice describe_benchmark_choice(const TrainingSetup& setup,
                                 const std::vector<BenchmarkEntry>& entries) {
  const std::string figures = joined(entries, "; ", [&](const BenchmarkEntry& one) {
    return label_of(one.plan) +
           (one.failure ? " failed (" + reason_of(*one.failure) + ")"
                        : " " + format_count(std::llround(rate_of(setup, one))) + " rows/s");
  });
  return {.cause = "fastest",
          .message = "resources.device is fastest, and a trial gave: " + figures,
          .remedy = "set resources.device to auto, to use every GPU without a trial"};
}

Notice describe_failed_benchmark(const Diagnosis& failure) {
  return {.cause = "trial_failed",
          .message = "shares are even, since the trial of the workers' speeds failed: " +
                     reason_of(failure),
          .remedy = failure.remedy};
}

}  // namespace gpurun
