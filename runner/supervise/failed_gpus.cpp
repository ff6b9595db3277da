#include "runner/supervise/failed_gpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/formatting.h"

namespace gpurun {
namespace {

bool has_failed(const Gpu& gpu) { return gpu.obstacle && gpu.obstacle->cause != "device_busy"; }

Gpu* find_gpu(GpuSurvey& survey, const std::string& uuid) {
  const auto found = std::ranges::find(survey.gpus, uuid, &Gpu::uuid);
  return found != survey.gpus.end() ? &*found : nullptr;
}

void keep_faults(GpuSurvey& survey, const GpuSurvey& earlier) {
  for (const Gpu& before : earlier.gpus) {
    Gpu* now = find_gpu(survey, before.uuid);
    if (now == nullptr || !has_failed(before)) continue;
    now->obstacle = before.obstacle;
    now->miscomputes = before.miscomputes;
  }
}

}  // namespace

void exclude_gpu_that_did_not_start(GpuSurvey& survey, const Gpu& gpu, const Diagnosis& failure) {
  Gpu* found = find_gpu(survey, gpu.uuid);
  ensure(found != nullptr, "a planned GPU was surveyed");
  found->obstacle = {
      .cause = failure.fault == Fault::missing_resource ? "out_of_memory" : "device_fault",
      .message = fmt::format("{} passed its test, but failed before the first step: {}",
                             label_of(gpu), first_line(failure.cause)),
      .remedy = failure.fault == Fault::peer_lost
                    ? "read that rank's log in the run folder, and run `gpurun doctor`"
                    : failure.remedy};
}

void exclude_failed_gpus(Hardware& hardware, const Hardware& earlier, const Plan& plan,
                         const AttemptResult& result) {
  bool test_found_it = false;
  Gpu* suspect = nullptr;
  for (auto& [host, survey] : hardware.hosts) {
    for (const Gpu& used : plan.gpus(host.name)) {
      const Gpu* now = find_gpu(survey, used.uuid);
      test_found_it = test_found_it || now == nullptr || has_failed(*now);
    }
    for (const HostHardware& one : earlier.hosts) {
      if (one.host.name == host.name) keep_faults(survey, one.survey);
    }
    if (!result.culprit) continue;
    const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(result.culprit->rank));
    if (worker.gpu && worker.host == host.name) suspect = find_gpu(survey, worker.gpu->uuid);
  }
  // A GPU that waits for a hung one times out too, so the test's word goes before the worker's.
  if (test_found_it || suspect == nullptr) return;
  const Diagnosis& failure = result.failure.front();
  if (failure.fault != Fault::device_fault) return;
  suspect->obstacle = {.cause = "device_fault",
                       .message = fmt::format("{} failed during training: {}", label_of(*suspect),
                                              first_line(failure.cause)),
                       .remedy = failure.remedy};
}

std::vector<Diagnosis> name_devices(const Plan& plan, const AttemptResult& result) {
  std::vector<Diagnosis> failure = result.failure;
  if (!result.culprit) return failure;
  const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(result.culprit->rank));
  if (plan.names_hosts) failure.front().where += " on " + worker.host;
  if (const auto& gpu = worker.gpu) {
    failure.front().where += fmt::format(" on GPU {} ({}, {})", gpu->index, gpu->name, gpu->uuid);
  }
  return failure;
}

}  // namespace gpurun
