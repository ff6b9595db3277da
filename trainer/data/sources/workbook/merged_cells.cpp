#include "trainer/data/sources/workbook/merged_cells.h"

#include <algorithm>
#include <string_view>

namespace gpurun {
namespace {

constexpr std::string_view kMergeElement = "mergeCell";

/// Most sheets have none, and unpacking one takes a fraction of the time of parsing it.
bool mentions_merges(const std::filesystem::path& file, const std::string& name) {
  ZipArchive archive(file);
  const ZipArchive::Part part = archive.open(name);
  std::string text;
  for (std::size_t count = 1; part && count > 0;) {
    const std::size_t kept = std::min(text.size(), kMergeElement.size());
    text.erase(0, text.size() - kept);
    text.resize(1U << 16U);
    count = archive.read(part, std::span(text).subspan(kept));
    text.resize(kept + count);
    if (text.find(kMergeElement) != std::string::npos) return true;
  }
  return false;
}

/// Negative if the name has no such number.
std::int64_t row_named(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_of("0123456789"), cell.size()));
  return static_cast<std::int64_t>(index_in(cell));
}

}  // namespace

std::shared_ptr<const MergedCells> find_merged_cells(const std::filesystem::path& file,
                                                     const std::string& part) {
  if (!mentions_merges(file, part)) return nullptr;
  auto merged = std::make_shared<MergedCells>();
  ZipArchive archive(file);
  for_each_element(archive, part, [&](const XmlElement& element) {
    if (element.name != kMergeElement) return;
    const std::string_view corners = element["ref"];
    const std::size_t colon = corners.find(':');
    const MergedCells::Range range{row_named(corners.substr(0, colon)),
                                   row_named(corners.substr(colon + 1)), column_named(corners)};
    if (range.last_row > range.first_row) merged->ranges.push_back(range);
  });
  std::ranges::stable_sort(merged->ranges, {}, &MergedCells::Range::first_row);
  return merged;
}

void MergeFiller::fill(const SheetRow& row, std::size_t first_column, TypedRow& typed) {
  if (!merged_) return;
  std::erase_if(open_, [&](const auto& entry) { return entry.second.last_row < row.number; });
  for (const auto& [column, value] : open_)
    typed.set(column - first_column, value.cell.text, value.cell.type);
  const std::vector<MergedCells::Range>& ranges = merged_->ranges;
  for (; next_ < ranges.size() && ranges[next_].first_row <= row.number; ++next_) {
    const MergedCells::Range& range = ranges[next_];
    const auto cell =
        std::ranges::lower_bound(row.cells, range.column, {}, &SheetRow::Cell::column);
    if (range.first_row == row.number && cell != row.cells.end() && cell->column == range.column)
      open_.try_emplace(range.column, Value{range.last_row, *cell});
  }
}

}  // namespace gpurun
