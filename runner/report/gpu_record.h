#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "runner/devices/gpu_sample.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// What the samples of one GPU add up to.
class GpuRecord {
 public:
  /// Use is averaged over the samples taken while `training`.
  void add(const GpuSample& sample, bool training);

  [[nodiscard]] const GpuSample& latest() const { return latest_; }
  /// In percent.
  [[nodiscard]] std::optional<double> mean_use() const;
  [[nodiscard]] std::optional<std::int64_t> most_used_bytes() const { return most_used_bytes_; }
  [[nodiscard]] std::optional<int> most_heat() const { return most_heat_; }
  [[nodiscard]] const std::set<std::string>& throttles() const { return throttles_; }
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
};

/// By UUID.
using GpuRecords = std::map<std::string, GpuRecord>;

/// For the progress line: "GPU 97% 2.1 GiB, 41% 2.1 GiB throttled", in the order of the ranks.
/// Empty without samples.
[[nodiscard]] std::string describe_samples(const Plan& plan, const GpuRecords& records);

}  // namespace gpurun
