#include "trainer/train/prefetcher.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "common/core/pages.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostWatched = 64;
constexpr std::int64_t kStepsBetweenLooks = 8;

bool is_in_memory(const std::byte* byte) {
  auto* page = const_cast<std::byte*>(byte) - reinterpret_cast<std::uintptr_t>(byte) % page_bytes();
  unsigned char state = 1;
  ::mincore(page, 1, &state);
  return (state & 1U) != 0;
}

}  // namespace

void Prefetcher::watch(std::span<const std::uint32_t> rows) {
  rows = rows.first(std::min(rows.size(), kMostWatched));
  watched_.assign(rows.begin(), rows.end());
  asked_ = 0;
  if (needed_) set_needed(false);
}

bool Prefetcher::is_needed() {
  if (needed_ || ++asked_ % kStepsBetweenLooks != 0) return needed_;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  if (std::exchange(disk_waits_, usage.ru_majflt) == usage.ru_majflt) return false;
  const auto dropped = std::ranges::count_if(watched_, [&](std::uint32_t row) {
    return !is_in_memory(&records_->inputs[row * records_->format.input_bytes()]);
  });
  if (dropped * 16 > std::ssize(watched_)) set_needed(true);
  return needed_;
}

void Prefetcher::set_needed(bool needed) {
  needed_ = needed;
  set_read_around(records_->inputs, !needed);
  set_read_around(records_->targets, !needed);
}

std::int64_t Prefetcher::batches_ahead(std::int64_t batch_rows) const {
  // Pages that are asked for much earlier may be dropped again before their turn.
  constexpr std::int64_t kBytesAhead = 4 << 20;
  const RecordFormat& format = records_->format;
  const std::int64_t row_bytes = format.input_bytes() + format.target_bytes() + 2 * page_bytes();
  return std::max<std::int64_t>(kBytesAhead / (batch_rows * row_bytes), 1);
}

void Prefetcher::request(std::span<const std::uint32_t> rows) const {
  const std::int64_t input = records_->format.input_bytes();
  const std::int64_t target = records_->format.target_bytes();
  // Targets that are a small part of the store stay in memory, since every batch touches them.
  const bool targets_too = target * 64 > input;
  for (const std::uint32_t row : rows) {
    fetch_ahead(records_->inputs.subspan(row * input, input));
    if (targets_too) fetch_ahead(records_->targets.subspan(row * target, target));
  }
}

}  // namespace gpurun
