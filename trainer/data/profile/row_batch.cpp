#include "trainer/data/profile/row_batch.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace gpurun {
namespace {

constexpr std::size_t kBatchCells = 1U << 15U;
constexpr std::size_t kBatchBytes = 1U << 20U;

}  // namespace

RowBatch::RowBatch(std::vector<std::size_t> columns)
    : columns_(std::move(columns)),
      // Odd, so that the columns do not compete for the same lines of the cache.
      capacity_(std::max<std::size_t>(kBatchCells / columns_.size(), 16) | 1U),
      extents_(capacity_ * columns_.size()) {}

void RowBatch::add(std::span<const std::string_view> cells, std::int64_t line) {
  const char* const start = cells.front().data();
  // The byte after a cell may hold its type.
  const auto size = static_cast<std::size_t>(cells.back().data() + cells.back().size() + 1 - start);
  if (used_ + size + kCellPadding > text_.size()) text_.resize(used_ * 2 + size + kCellPadding);
  std::memcpy(text_.data() + used_, start, size);
  const std::size_t used = used_;
  const std::size_t stride = capacity_;
  std::size_t at = lines_.size();
  for (const std::size_t position : positions_) {
    const std::string_view cell =
        position < cells.size() ? cells[position] : std::string_view(start, start);
    extents_[at] = {static_cast<std::uint32_t>(used + (cell.data() - start)),
                    static_cast<std::uint32_t>(cell.size())};
    at += stride;
  }
  used_ += size;
  lines_.push_back(line);
}

bool RowBatch::fill(TableRows& source, std::size_t most) {
  used_ = 0;
  lines_.clear();
  if (most == 0 || !source.next()) return false;
  if (std::exchange(file_, &source.file()) != &source.file()) {
    positions_.clear();
    for (const std::size_t column : columns_) positions_.push_back(file_->positions[column]);
  }
  most = std::min(most, capacity_);
  do {
    add(source.cells(), source.line());
  } while (rows() < most && used_ < kBatchBytes && source.next_in_file());
  return true;
}

void RowBatch::keep(std::span<const std::size_t> rows) {
  for (std::size_t first = 0; first < extents_.size(); first += capacity_) {
    for (std::size_t i = 0; i < rows.size(); ++i) extents_[first + i] = extents_[first + rows[i]];
  }
  for (std::size_t i = 0; i < rows.size(); ++i) lines_[i] = lines_[rows[i]];
  lines_.resize(rows.size());
}

}  // namespace gpurun
