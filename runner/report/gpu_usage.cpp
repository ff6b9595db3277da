#include "runner/report/gpu_usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/supervise/framework_errors.h"

namespace gpurun {
namespace {

std::vector<std::pair<std::string, GpuUsage>> labelled_usages(const CommandPlan& plan,
                                                              const GpuUsages& usages) {
  std::vector<std::pair<std::string, GpuUsage>> labelled;
  for (const auto& [host, gpu] : plan.given_gpus()) {
    labelled.emplace_back(label_of(gpu) + (plan.names_hosts ? " on " + host : ""),
                          usage_of(gpu, usages));
  }
  return labelled;
}

}  // namespace

void GpuUsage::add(const GpuSample& sample, bool training) {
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

void GpuUsage::add_of_command(const GpuSample& sample, bool shared) {
  constexpr std::int64_t kLeastContext = std::int64_t{32} << 20;
  own_bytes_ = std::max(own_bytes_, sample.own_bytes);
  const std::int64_t used = sample.used_bytes.value_or(0);
  least_used_bytes_ = std::min(least_used_bytes_.value_or(used), used);
  // In a container or under WSL the driver names no process that can be seen from here. Work that
  // nobody else accounts for is then taken to be the program's.
  const bool active = (sample.use > 0 && !shared) || used - *least_used_bytes_ > kLeastContext;
  touched_ = touched_ || sample.own_bytes || (active && !sample.strangers);
  add(sample, touched_);
}

std::optional<bool> GpuUsage::touched() const {
  return touched_ || samples_ > 2 ? std::optional(touched_) : std::nullopt;
}

std::optional<double> GpuUsage::mean_use() const {
  if (use_samples_ == 0) return std::nullopt;
  return static_cast<double>(use_sum_) / static_cast<double>(use_samples_);
}

std::optional<Notice> GpuUsage::check_throttling(const Gpu& gpu) const {
  if (throttled_samples_ == 0 || 10 * throttled_samples_ < samples_) return std::nullopt;
  return Notice{
      .cause = "gpu_throttled",
      .message =
          fmt::format("{} was throttled ({}) in {} of {}{}", label_of(gpu),
                      joined(throttles_, ", "), throttled_samples_, pluralize(samples_, "sample"),
                      most_heat_ ? fmt::format(", at up to {} C", *most_heat_) : ""),
      .remedy = "check its cooling and its power limit: nvidia-smi -q -d PERFORMANCE,POWER"};
}

GpuUsage usage_of(const Gpu& gpu, const GpuUsages& usages) {
  const auto found = usages.find(gpu.uuid);
  return found != usages.end() ? found->second : GpuUsage{};
}

std::string describe_samples(const Plan& plan, const GpuUsages& usages) {
  if (usages.empty()) return "";
  std::string text;
  for (const Gpu& gpu : plan.gpus()) {
    const GpuSample sample = usage_of(gpu, usages).latest();
    text += text.empty() ? "GPU " : ", ";
    text += sample.use ? fmt::format("{}%", *sample.use) : "-";
    if (sample.used_bytes) text += ' ' + format_bytes(*sample.used_bytes);
    if (!sample.throttles.empty()) text += " throttled";
  }
  return text;
}

std::string describe_use(const CommandPlan& plan, const GpuUsages& gpus) {
  std::string text;
  for (const auto& [label, gpu] : labelled_usages(plan, gpus)) {
    const std::optional<bool> touched = gpu.touched();
    if (!touched) continue;
    std::string use = *touched ? "used" : "not used";
    if (const auto mean = gpu.mean_use()) use = fmt::format("{:.0f}% busy", *mean);
    if (gpu.own_bytes() > 0) {
      use += ", the program held up to " + format_bytes(gpu.own_bytes().value_or(0));
    } else if (const auto used = gpu.most_used_bytes(); used && *touched) {
      use += ", up to " + format_bytes(*used) + " in use";
    }
    text += escape(label + ": " + use) + '\n';
  }
  return text;
}

std::optional<Notice> check_untouched(const CommandPlan& plan, const GpuUsages& gpus,
                                      std::string_view log, bool so_far) {
  std::vector<std::string> idle;
  bool any_used = false;
  for (const auto& [label, gpu] : labelled_usages(plan, gpus)) {
    if (gpu.touched() == false) idle.push_back(label);
    any_used = any_used || gpu.touched() == true;
  }
  if (idle.empty()) return std::nullopt;
  Notice warning{
      .cause = "gpu_unused",
      .message = fmt::format("the program {} {}", so_far ? "has not yet used" : "never used",
                             list_names(idle)),
      .remedy = any_used ? "start a worker for each GPU (`workers: per_gpu`), and have each take "
                           "the GPU numbered LOCAL_RANK; or ask for fewer in resources.gpus"
                         : "check that it moves its model to the GPU, and that its framework is a "
                           "CUDA build (in PyTorch, torch.cuda.is_available()); if it needs no "
                           "GPU, set resources.device to cpu"};
  if (const FrameworkError* known = any_used ? nullptr : find_framework_error(log)) {
    warning.message += fmt::format("; its output suggests that {}", known->cause);
    warning.remedy = known->remedy;
  }
  return warning;
}

}  // namespace gpurun
