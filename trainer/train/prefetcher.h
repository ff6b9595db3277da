#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/core/records.h"

namespace gpurun {

/// Brings shuffled rows from disk, for a store that does not fit in memory.
///
/// Left to itself, the kernel fetches one row at a time, with a large stretch around it. That is
/// the fastest way to fill the memory, and a waste once it is full. So the pager does nothing until
/// rows that were trained on have been dropped again.
class Prefetcher {
 public:
  /// `records` lie in a mapped file, and must outlive it.
  explicit Prefetcher(const Records& records) : records_(&records) {}

  /// Leaves the reading to the kernel again, and watches whether these rows, the next to be
  /// trained on, stay in memory.
  void watch(std::span<const std::uint32_t> rows);
  /// Whether rows should be requested. It is cheap enough to ask at every step.
  [[nodiscard]] bool is_needed();

  /// How many batches of this size to request before their turn.
  [[nodiscard]] std::int64_t batches_ahead(std::int64_t batch_rows) const;
  /// Has the disk start on all these rows at once, and does not wait for them.
  void request(std::span<const std::uint32_t> rows) const;

 private:
  void set_needed(bool needed);

  const Records* records_;
  std::vector<std::uint32_t> watched_;
  std::int64_t asked_ = 0;
  std::int64_t disk_waits_ = 0;  ///< The process's, at the last look.
  bool needed_ = false;
};

}  // namespace gpurun
