#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "runner/plan/plan.h"

// What timing a job on several choices of devices has shown.
namespace gpurun {

struct BenchmarkEntry {
  Plan plan;
  double step_seconds = 0;  ///< 0 if it failed.
  std::optional<Diagnosis> failure;
};

/// Entries come from the least hardware to the most, and more must be clearly faster to win.
/// Nothing if all have failed.
[[nodiscard]] std::optional<std::size_t> fastest_of(const std::vector<BenchmarkEntry>& entries);

/// What `gpurun bench` prints.
[[nodiscard]] std::string describe_benchmark(const TrainingSetup& setup, const ResourcesSpec& asked,
                                             const std::vector<BenchmarkEntry>& entries);
[[nodiscard]] std::string benchmark_json(const TrainingSetup& setup, const ResourcesSpec& asked,
                                         const std::vector<BenchmarkEntry>& entries);

/// For the plan of a job with `device: fastest`.
[[nodiscard]] Notice describe_benchmark_choice(const TrainingSetup& setup,
                                               const std::vector<BenchmarkEntry>& entries);
[[nodiscard]] Notice describe_failed_benchmark(const Diagnosis& failure);

}  // namespace gpurun
