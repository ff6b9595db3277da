#include "runner/supervise/restart.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runner/plan/gpu_choice.h"

namespace gpurun {
namespace {

/// Bad data, a loss that diverges, an allocation that fails and a bug would all come again. A kill
/// by the kernel need not, since another program may have taken the memory.
bool worth_retrying(Fault fault) {
  return fault == Fault::peer_lost || fault == Fault::device_fault ||
         fault == Fault::collective_failed;
}

Gpu* find_gpu(GpuSurvey& survey, const std::string& uuid) {
  const auto found = std::ranges::find(survey.gpus, uuid, &Gpu::uuid);
  return found != survey.gpus.end() ? &*found : nullptr;
}

}  // namespace

bool RestartPolicy::allows(const Ending& ending, std::int64_t checkpoint_step) {
  if (ending.signal != 0 || ending.failure.empty() || !worth_retrying(ending.failure.front().fault))
    return false;
  if (std::exchange(checkpoint_step_, checkpoint_step) < checkpoint_step) in_a_row_ = 0;
  // Each of these costs a GPU, so they end by themselves, on the CPU at the latest.
  constexpr std::int64_t kMostGpus = 64;
  if (most_ > 0 && ending.failure.front().fault == Fault::device_fault && ++lost_gpus_ <= kMostGpus)
    return true;
  return ++in_a_row_ <= most_;
}

GpuOffer offer_after_failure(GpuOffer offer, GpuSurvey survey, const Plan& plan,
                             const Ending& ending) {
  const bool test_found_it = std::ranges::any_of(plan.gpus(), [&](const Gpu& used) {
    const Gpu* now = find_gpu(survey, used.uuid);
    return now == nullptr || (now->obstacle && now->obstacle->cause != "device_busy");
  });
  for (const Gpu& earlier : offer.survey.gpus) {
    Gpu* now = find_gpu(survey, earlier.uuid);
    if (now != nullptr && earlier.obstacle && earlier.obstacle->cause != "device_busy") {
      now->obstacle = earlier.obstacle;
    }
  }
  // A GPU that waits for a hung one times out too, so the test's word goes before the worker's.
  const Diagnosis& failure = ending.failure.front();
  if (!test_found_it && ending.culprit && failure.fault == Fault::device_fault) {
    const std::optional<Gpu>& used =
        plan.workers.at(static_cast<std::size_t>(ending.culprit->rank)).gpu;
    if (Gpu* now = used ? find_gpu(survey, used->uuid) : nullptr) {
      now->obstacle = {.cause = "device_fault",
                       .message = fmt::format("{} failed during training: {}", label_of(*now),
                                              failure.cause.substr(0, failure.cause.find('\n'))),
                       .remedy = failure.remedy};
    }
  }
  offer.survey = std::move(survey);
  return offer;
}

}  // namespace gpurun
