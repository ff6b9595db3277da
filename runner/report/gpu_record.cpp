#include "runner/report/gpu_record.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "common/text/lists.h"

namespace gpurun {

void GpuRecord::add(const GpuSample& sample, bool training) {
  latest_ = sample;
  ++samples_;
  if (!sample.throttles.empty()) ++throttled_samples_;
  throttles_.insert(sample.throttles.begin(), sample.throttles.end());
  most_used_bytes_ = std::max(most_used_bytes_, sample.used_bytes);
  most_heat_ = std::max(most_heat_, sample.temperature);
  if (!training || !sample.use) return;
  ++use_samples_;
  use_sum_ += *sample.use;
}

std::optional<double> GpuRecord::mean_use() const {
  if (use_samples_ == 0) return std::nullopt;
  return static_cast<double>(use_sum_) / static_cast<double>(use_samples_);
}

std::optional<Notice> GpuRecord::check_throttling(const Gpu& gpu) const {
  if (throttled_samples_ == 0 || 10 * throttled_samples_ < samples_) return std::nullopt;
  return Notice{
      .cause = "gpu_throttled",
      .message =
          fmt::format("{} was throttled ({}) in {} of {}{}", label_of(gpu),
                      joined(throttles_, ", "), throttled_samples_, counted(samples_, "sample"),
                      most_heat_ ? fmt::format(", at up to {} C", *most_heat_) : ""),
      .remedy = "check its cooling and its power limit: nvidia-smi -q -d PERFORMANCE,POWER"};
}

std::string describe_samples(const Plan& plan, const GpuRecords& records) {
  if (records.empty()) return "";
  std::string text;
  for (const Gpu& gpu : plan.gpus()) {
    const auto found = records.find(gpu.uuid);
    const GpuSample sample = found != records.end() ? found->second.latest() : GpuSample{};
    text += text.empty() ? "GPU " : ", ";
    text += sample.use ? fmt::format("{}%", *sample.use) : "-";
    if (sample.used_bytes) text += ' ' + format_bytes(*sample.used_bytes);
    if (!sample.throttles.empty()) text += " throttled";
  }
  return text;
}

}  // namespace gpurun
