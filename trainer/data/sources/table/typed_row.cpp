#include "trainer/data/sources/table/typed_row.h"

#include <algorithm>

#include "trainer/data/sources/table/cells.h"

namespace gpurun {

void TypedRow::clear(std::size_t columns) {
  entries_.assign(columns, {});
  given_.clear();
}

bool TypedRow::set(std::size_t column, std::string_view text, CellType type) {
  if (entries_[column].set) return false;
  entries_[column] = {given_.size(), text.size(), type, true};
  given_ += text;
  return true;
}

std::span<const std::string_view> TypedRow::finish() {
  // No other source has a NUL in its text.
  std::ranges::replace(given_, '\0', ' ');
  text_.resize(given_.size() + entries_.size());
  whole_.clear();
  cells_.clear();
  blank_ = true;
  char* at = text_.data();
  for (const Entry& entry : entries_) {
    whole_.emplace_back(at, given_.copy(at, entry.size, entry.start));
    blank_ = cells_.emplace_back(trim(whole_.back())).empty() && blank_;
    at += entry.size;
    *at++ = static_cast<char>(entry.type);
  }
  return cells_;
}

std::string_view TypedRow::untrimmed(std::string_view cell) const {
  if (cell.empty()) return cell;
  return *(std::ranges::upper_bound(whole_, cell.data(), {}, &std::string_view::data) - 1);
}

}  // namespace gpurun
