#include "runner/plan/fallbacks.h"

#include <algorithm>

#include "common/text/error_text.h"
#include "common/text/formatting.h"

namespace gpurun {

void HostNotices::add(const std::string& host, const Notice& notice) {
  auto entry = std::ranges::find(entries_, notice, &Entry::notice);
  if (entry == entries_.end()) entry = entries_.insert(entry, Entry{.notice = notice});
  if (std::ranges::count(entry->hosts, host) == 0) entry->hosts.push_back(host);
}

void HostNotices::add(const std::string& host, const std::vector<Notice>& notices) {
  for (const Notice& notice : notices) add(host, notice);
}

void HostNotices::append_to(std::vector<Notice>& notices) const {
  for (const Entry& entry : entries_) {
    notices.push_back(entry.notice);
    if (names_hosts_) notices.back().message.insert(0, list_names(entry.hosts) + ": ");
  }
}

std::vector<Notice> HostNotices::all() const {
  std::vector<Notice> notices;
  append_to(notices);
  return notices;
}

std::string reason_for_cpu(const Job& job, const Hardware& hardware) {
  if (hardware.device_limit.cpu) return "it was the fastest in a trial";
  if (job.resources.device == ResourcesSpec::Device::cpu) return "resources.device is cpu";
  HostNotices by_host(hardware.names_hosts);
  for (const auto& [host, survey] : hardware.hosts) by_host.add(host.name, survey.obstacles);
  std::string reason = joined(by_host.all(), "; ", &Notice::message);
  if (!reason.empty()) return reason;
  return job.is_command() ? "no GPU is usable" : "no GPU can train this job";
}

void refuse_gpu_fallback(const Job& job, const std::vector<Notice>& steps, bool on_gpus) {
  const ResourcesSpec& resources = job.resources;
  // `all` means all that are free.
  const bool takes_any = resources.gpus == GpuChoice{} && resources.workers.value_or(1) == 1;
  const auto is_allowed = [&](const Notice& step) {
    return takes_any && step.cause == "device_busy";
  };
  if (resources.device != ResourcesSpec::Device::gpu) return;
  if (on_gpus && std::ranges::all_of(steps, is_allowed)) return;
  refuse_fallbacks(
      steps, job.experiment.places.of("resources.device"),
      "resources.device is gpu, which allows no fewer GPUs than resources.gpus asks for",
      "set it to auto, to train on what there is");
}

void add_host_notices(const Hardware& hardware, Plan& plan) {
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
