#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "trainer/backend/cpu/reduction.h"
#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {

/// The reduction, if any, that a convolution does on each slice of its result while that is in the
/// cache. Each slice has sums of its own, so it does not matter which thread takes it.
class Epilogue {
 public:
  /// `items` are the rows, or Winograd's tiles, that are taken in slices; at least one.
  Epilogue(std::optional<Reduction> reduction, const Scratch& scratch, Index items)
      : reduction_(std::move(reduction)), scratch_(scratch), items_(items) {}

  /// `part` of the `result`, and the like part of each matrix that the reduction reads beside it.
  [[nodiscard]] std::vector<Lookahead> with_operands(const Lookahead& part,
                                                     const float* result) const {
    std::vector all = {part};
    if (!reduction_ || part.next == nullptr) return all;
    for (const float* other : reduction_->others)
      all.push_back({other + (part.next - result), other + (part.end - result), part.lines});
    return all;
  }

  /// For the slice from item `first` on. for_each_run(add) calls add(begin, end) on its cells.
  template <typename Runs>
  void add_slice(Index first, const Runs& for_each_run) const {
    if (!reduction_) return;
    double* const sums = sums_of(first);
    std::fill_n(sums, reduction_->width, 0.0);
    for_each_run([&](Index begin, Index end) { reduction_->add(begin, end, sums); });
  }

  /// The same for a slice of whole rows.
  void add_rows(Index first, Index rows) const {
    add_slice(first, [&](const auto& add) {
      const Index cells = reduction_->rows / items_;
      add(first * cells, (first + rows) * cells);
    });
  }

  /// Once all slices are done.
  void finish() const {
    if (!reduction_) return;
    double* const totals = sums_of(0);
    for (Index first = scratch_.layout().slice; first < items_; first += scratch_.layout().slice)
      std::transform(totals, totals + reduction_->width, sums_of(first), totals, std::plus{});
    reduction_->store(totals);
  }

 private:
  [[nodiscard]] double* sums_of(Index first) const {
    return scratch_.slice_sums() + first / scratch_.layout().slice * whole_lines(reduction_->width);
  }

  std::optional<Reduction> reduction_;
  Scratch scratch_;
  Index items_;
};

}  // namespace gpurun::cpu
