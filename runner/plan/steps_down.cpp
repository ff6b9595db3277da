#include "runner/plan/steps_down.h"

#include <utility>
#include <vector>

namespace gpurun {

std::string reason_for_cpu(const Job& job, const Offer& offer) {
  if (offer.extent.cpu) return "it was the fastest in a trial";
  if (job.resources.device == ResourcesSpec::Device::cpu) return "resources.device is cpu";
  HostNotices by_host(offer.names_hosts);
  for (const auto& [host, survey] : offer.hosts) by_host.add(host.name, survey.obstacles);
  std::vector<Notice> obstacles;
  by_host.append_to(obstacles);
  std::string reason;
  for (const Notice& obstacle : obstacles)
    reason += (reason.empty() ? "" : "; ") + obstacle.message;
  if (!reason.empty()) return reason;
  return job.is_command() ? "no GPU is usable" : "no GPU can train this job";
}

void refuse_steps_down(const Job& job, const HostNotices& fallbacks, bool on_gpus) {
  std::vector<Notice> steps;
  fallbacks.append_to(steps);
  if (steps.empty() && on_gpus) return;
  std::vector<Diagnosis> reasons;
  reasons.reserve(steps.size() + 1);
  for (const Notice& step : steps) {
    reasons.push_back(
        {.fault = Fault::missing_resource, .cause = step.message, .remedy = step.remedy});
  }
  reasons.push_back({.fault = Fault::missing_resource,
                     .where = job.experiment.places.of("resources.device"),
                     .cause = "resources.device is gpu, which allows no fewer GPUs than "
                              "resources.gpus asks for",
                     .remedy = "set it to auto, to train on what there is"});
  throw Error(std::move(reasons));
}

Notice host_without_gpu() {
  return {.cause = "host_without_gpu",
          .message = "left out, since the other hosts have GPUs to train on",
          .remedy = "run `gpurun doctor` there, or set resources.device to cpu"};
}

}  // namespace gpurun
