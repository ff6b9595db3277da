#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "trainer/data/store/draft.h"

namespace gpurun {

/// Rows of doubles that are written once and read many times. Beyond a few megabytes they lie on
/// disk, so that memory does not grow with the data.
class Spill {
 public:
  Spill(std::filesystem::path folder, std::size_t width)
      : folder_(std::move(folder)),
        width_(width),
        block_(std::max<std::size_t>(kBlockValues / width, 1) * width) {}

  void append(std::span<const double> row) {
    if (tail_.size() == block_) {
      if (!file_) file_ = std::make_unique<Draft>(folder_);
      file_->write_at(offset_of(blocks_++), std::as_bytes(std::span(tail_)));
      tail_.clear();
    }
    tail_.reserve(block_);
    tail_.insert(tail_.end(), row.begin(), row.end());
  }

  void clear() {
    blocks_ = 0;
    tail_.clear();
  }

  [[nodiscard]] std::int64_t rows() const {
    return static_cast<std::int64_t>((blocks_ * block_ + tail_.size()) / width_);
  }

  /// Calls `visit(index, row)` for each row in order.
  template <typename Visit>
  void for_each(Visit visit) const {
    std::int64_t index = 0;
    const auto visit_all = [&](std::span<const double> values) {
      for (std::size_t at = 0; at < values.size(); at += width_) {
        visit(index++, values.subspan(at, width_));
      }
    };
    std::vector<double> values(blocks_ > 0 ? block_ : 0);
    for (std::size_t block = 0; block < blocks_; ++block) {
      file_->read_at(offset_of(block), std::as_writable_bytes(std::span(values)));
      visit_all(values);
    }
    visit_all(tail_);
  }

 private:
  static constexpr std::size_t kBlockValues = 1U << 19U;

  [[nodiscard]] std::int64_t offset_of(std::size_t block) const {
    return static_cast<std::int64_t>(block * block_ * sizeof(double));
  }

  std::filesystem::path folder_;
  std::size_t width_;
  std::size_t block_;  ///< Values in a block: a whole number of rows.
  std::size_t blocks_ = 0;
  std::unique_ptr<Draft> file_;
  std::vector<double> tail_;
};

}  // namespace gpurun
