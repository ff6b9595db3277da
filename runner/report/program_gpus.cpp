#include "runner/report/program_gpus.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/lists.h"
#include "runner/supervise/known_failures.h"

namespace gpurun {
namespace {

void for_each_sampled(const ProgramPlan& plan, const ProgramGpus& gpus,
                      const std::function<void(const std::string&, const ProgramGpu&)>& visit) {
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    for (const Gpu& gpu : plan.devices[i].gpus) {
      const auto found = gpus.find(gpu.uuid);
      if (found == gpus.end()) continue;
      visit(label_of(gpu) + (plan.names_hosts ? " on " + plan.hosts[i].name : ""), found->second);
    }
  }
}

}  // namespace

void ProgramGpu::add(const GpuSample& sample, bool shared) {
  constexpr std::int64_t kLeastContext = std::int64_t{32} << 20;
  ++samples_;
  own_bytes_ = std::max(own_bytes_, sample.own_bytes);
  const std::int64_t used = sample.used_bytes.value_or(0);
  least_used_bytes_ = std::min(least_used_bytes_.value_or(used), used);
  // In a container or under WSL the driver names no process that can be seen from here. Work that
  // nobody else accounts for is then taken to be the program's.
  const bool active = (sample.use > 0 && !shared) || used - *least_used_bytes_ > kLeastContext;
  touched_ = touched_ || sample.own_bytes || (active && !sample.strangers);
  record_.add(sample, touched_);
}

std::optional<bool> ProgramGpu::touched() const {
  return touched_ || samples_ > 2 ? std::optional(touched_) : std::nullopt;
}

std::string describe_use(const ProgramPlan& plan, const ProgramGpus& gpus) {
  std::string text;
  for_each_sampled(plan, gpus, [&](const std::string& label, const ProgramGpu& gpu) {
    const std::optional<bool> touched = gpu.touched();
    if (!touched) return;
    std::string use = *touched ? "used" : "not used";
    if (const auto mean = gpu.record().mean_use()) use = fmt::format("{:.0f}% busy", *mean);
    if (gpu.own_bytes() > 0) {
      use += ", the program held up to " + format_bytes(gpu.own_bytes().value_or(0));
    } else if (const auto used = gpu.record().most_used_bytes(); used && *touched) {
      use += ", up to " + format_bytes(*used) + " in use";
    }
    text += escape(label + ": " + use) + '\n';
  });
  return text;
}

std::optional<Notice> check_untouched(const ProgramPlan& plan, const ProgramGpus& gpus,
                                      std::string_view log, bool so_far) {
  std::vector<std::string> idle;
  bool any_used = false;
  for_each_sampled(plan, gpus, [&](const std::string& label, const ProgramGpu& gpu) {
    if (gpu.touched() == false) idle.push_back(label);
    any_used = any_used || gpu.touched() == true;
  });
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
  if (const KnownFailure* known = any_used ? nullptr : find_known_failure(log)) {
    warning.message += fmt::format("; its output suggests that {}", known->cause);
    warning.remedy = known->remedy;
  }
  return warning;
}

}  // namespace gpurun
