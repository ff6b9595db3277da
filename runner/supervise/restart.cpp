#include "runner/supervise/restart.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text/lists.h"

namespace gpurun {
namespace {

/// Bad data, a loss that diverges, an allocation that fails and a bug would all come again. A kill
/// by the kernel need not, since another program may have taken the memory.
bool worth_retrying(Fault fault) {
  return fault == Fault::peer_lost || fault == Fault::device_fault ||
         fault == Fault::collective_failed;
}

bool has_failed(const Gpu& gpu) { return gpu.obstacle && gpu.obstacle->cause != "device_busy"; }

Gpu* find_gpu(GpuSurvey& survey, const std::string& uuid) {
  const auto found = std::ranges::find(survey.gpus, uuid, &Gpu::uuid);
  return found != survey.gpus.end() ? &*found : nullptr;
}

}  // namespace

bool RestartPolicy::allows(const AttemptResult& ending, std::int64_t checkpoint_step) {
  if (ending.signal != 0 || ending.failure.empty() || !worth_retrying(ending.failure.front().fault))
    return false;
  if (std::exchange(checkpoint_step_, checkpoint_step) < checkpoint_step) in_a_row_ = 0;
  // Each of these costs a GPU or a host, so they end by themselves.
  constexpr std::int64_t kMostLosses = 64;
  const bool costs = ending.failure.front().fault == Fault::device_fault ||
                     ending.loss == AttemptResult::Loss::lasting;
  if (most_ > 0 && costs && ++losses_ <= kMostLosses) return true;
  return ++in_a_row_ <= most_;
}

void remember_failures(Hardware& hardware, Hardware earlier, const Plan& plan,
                       const AttemptResult& ending) {
  bool test_found_it = false;
  Gpu* suspect = nullptr;
  for (auto& [host, survey] : hardware.hosts) {
    for (const Gpu& used : plan.gpus(host.name)) {
      const Gpu* now = find_gpu(survey, used.uuid);
      test_found_it = test_found_it || now == nullptr || has_failed(*now);
    }
    for (const Gpu& before : earlier.survey_of(host.name).gpus) {
      Gpu* now = find_gpu(survey, before.uuid);
      if (now != nullptr && has_failed(before)) now->obstacle = before.obstacle;
    }
    if (!ending.culprit) continue;
    const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(ending.culprit->rank));
    if (worker.gpu && worker.host == host.name) suspect = find_gpu(survey, worker.gpu->uuid);
  }
  // A GPU that waits for a hung one times out too, so the test's word goes before the worker's.
  const Diagnosis& failure = ending.failure.front();
  if (test_found_it || suspect == nullptr || failure.fault != Fault::device_fault) return;
  suspect->obstacle = {.cause = "device_fault",
                       .message = fmt::format("{} failed during training: {}", label_of(*suspect),
                                              first_line(failure.cause)),
                       .remedy = failure.remedy};
}

}  // namespace gpurun
