#include "runner/supervise/restart_policy.h"

#include <utility>

namespace gpurun {
namespace {

/// Bad data, a loss that diverges, an allocation that fails and a bug would all come again. A kill
/// by the kernel need not, since another program may have taken the memory.
bool worth_retrying(Fault fault) {
  return fault == Fault::peer_lost || fault == Fault::device_fault ||
         fault == Fault::collective_failed;
}

}  // namespace

bool RestartPolicy::allows(const AttemptResult& result, std::int64_t checkpoint_step) {
  using Retry = AttemptResult::Retry;
  if (result.signal != 0 || result.failure.empty()) return false;
  if (result.retry != Retry::counted) return result.retry == Retry::free;
  if (!worth_retrying(result.failure.front().fault)) return false;
  if (std::exchange(checkpoint_step_, checkpoint_step) < checkpoint_step) in_a_row_ = 0;
  // Each of these costs a GPU or a host, so they end by themselves.
  constexpr std::int64_t kMostLosses = 64;
  const bool costs = result.failure.front().fault == Fault::device_fault ||
                     result.loss == AttemptResult::Loss::lasting;
  if (most_ > 0 && costs && ++losses_ <= kMostLosses) return true;
  return ++in_a_row_ <= most_;
}

}  // namespace gpurun
