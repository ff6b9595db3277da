#include "runner/plan/fallbacks.h"

#include "common/text/error_text.h"
#include "common/text/lists.h"
#include "runner/plan/host_notices.h"

namespace gpurun {

std::string reason_for_cpu(const Job& job, const Hardware& hardware) {
  if (hardware.device_limit.cpu) return "it was the fastest in a trial";
  if (job.resources.device == ResourcesSpec::Device::cpu) return "resources.device is cpu";
  HostNotices by_host(hardware.names_hosts);
  for (const auto& [host, survey] : hardware.hosts) by_host.add(host.name, survey.obstacles);
  std::string reason = joined(by_host.all(), "; ", &Notice::message);
  if (!reason.empty()) return reason;
  return job.is_command() ? "no GPU is usable" : "no GPU can train this job";
}

void refuse_steps_down(const Job& job, const std::vector<Notice>& steps, bool on_gpus) {
  if (job.resources.device != ResourcesSpec::Device::gpu || (steps.empty() && on_gpus)) return;
  refuse_steps(steps, job.experiment.places.of("resources.device"),
               "resources.device is gpu, which allows no fewer GPUs than resources.gpus asks for",
               "set it to auto, to train on what there is");
}

void tell_of_hosts(const Hardware& hardware, Plan& plan) {
  plan.names_hosts = hardware.names_hosts;
  plan.fallbacks.insert(plan.fallbacks.begin(), hardware.losses.begin(), hardware.losses.end());
  plan.notices.insert(plan.notices.begin(), hardware.notices.begin(), hardware.notices.end());
}

Notice host_without_gpu() {
  return {.cause = "host_without_gpu",
          .message = "left out, since the other hosts have GPUs to train on",
          .remedy = "run `gpurun doctor` there, or set resources.device to cpu"};
}

}  // namespace gpurun
