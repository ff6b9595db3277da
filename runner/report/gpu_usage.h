#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "runner/devices/gpu_survey.h"
#include "runner/plan/command_plan.h"

namespace gpurun {

/// What the samples of one GPU add up to.
class GpuUsage {
 public:
  /// Use is averaged over the samples taken while `training`.
  void add(const GpuSample& sample, bool training);
  /// For a `command`, whose use is averaged from its first touch on. `shared` says that other
  /// processes were on the GPU before it started.
  void add_of_command(const GpuSample& sample, bool shared = false);

  [[nodiscard]] const GpuSample& latest() const { return latest_; }
  /// In percent.
  [[nodiscard]] std::optional<double> mean_use() const;
  [[nodiscard]] std::optional<std::int64_t> most_used_bytes() const { return most_used_bytes_; }
  [[nodiscard]] std::optional<int> most_heat() const { return most_heat_; }
  [[nodiscard]] const std::set<std::string>& throttles() const { return throttles_; }
  /// The most that a command's own processes have held.
  [[nodiscard]] std::optional<std::int64_t> own_bytes() const { return own_bytes_; }
  /// Whether a command has used it; empty while there are too few samples to deny it.
  [[nodiscard]] std::optional<bool> touched() const;
  /// A warning if its clocks were held down in at least a tenth of the samples.
  [[nodiscard]] std::optional<Notice> check_throttling(const Gpu& gpu) const;

 private:
  GpuSample latest_;
  std::int64_t samples_ = 0;
  std::int64_t throttled_samples_ = 0;
  std::int64_t use_samples_ = 0;
  std::int64_t use_sum_ = 0;
  std::optional<std::int64_t> most_used_bytes_;
  std::optional<int> most_heat_;
  std::set<std::string> throttles_;
  std::optional<std::int64_t> least_used_bytes_;
  std::optional<std::int64_t> own_bytes_;
  bool touched_ = false;
};

/// By UUID.
using GpuUsages = std::map<std::string, GpuUsage>;

[[nodiscard]] GpuUsage usage_of(const Gpu& gpu, const GpuUsages& usages);

/// For the progress line: "GPU 97% 2.1 GiB, 41% 2.1 GiB throttled", in the order of the ranks.
/// Empty without samples.
[[nodiscard]] std::string describe_samples(const Plan& plan, const GpuUsages& usages);

/// A line for each of a command's GPUs that has been sampled.
[[nodiscard]] std::string describe_use(const CommandPlan& plan, const GpuUsages& gpus);

/// A warning of the GPUs that the program has not touched, `so_far` or at all. The start of its
/// `log` may say why.
[[nodiscard]] std::optional<Notice> check_untouched(const CommandPlan& plan, const GpuUsages& gpus,
                                                    std::string_view log, bool so_far);

}  // namespace gpurun
