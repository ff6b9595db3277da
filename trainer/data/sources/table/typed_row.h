#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The cells of formats that have types. Each is spelled as text that has one reading: a date as
// "2024-01-31 09:30:00", a boolean as pandas writes it to CSV, and a number with a decimal point.
// "1.234" would have two, so a number is also marked, by the byte that follows the cell.
namespace gpurun {

/// A `percentage` is spelled as its fraction. An `instant` is the text of a time that was stored
/// without saying whether it is in UTC or has no zone.
enum class CellType : char { text = '\n', number = '\1', percentage = '\2', instant = '\3' };

/// For a cell of a `TypedRow`, or of a copy that has the byte after it. An instant is text.
[[nodiscard]] inline CellType type_of(std::string_view cell) {
  if (cell.empty()) return CellType::text;
  const auto mark = static_cast<CellType>(*(cell.data() + cell.size()));
  return mark == CellType::number || mark == CellType::percentage ? mark : CellType::text;
}

[[nodiscard]] inline bool is_instant(std::string_view cell) {
  return !cell.empty() && static_cast<CellType>(*(cell.data() + cell.size())) == CellType::instant;
}

[[nodiscard]] constexpr std::string_view spelling_of(bool value) {
  return value ? "True" : "False";
}

/// Takes a row's cells in any order, and lays them out as a `RowReader` gives them.
class TypedRow {
 public:
  /// Starts a row of so many empty cells.
  void clear(std::size_t columns);
  /// False if that cell has been set already.
  bool set(std::size_t column, std::string_view text, CellType type);
  /// The trimmed cells. They are valid until the next `finish`.
  std::span<const std::string_view> finish();

  /// These speak of the finished row.
  [[nodiscard]] bool is_blank() const { return blank_; }
  [[nodiscard]] std::size_t bytes() const { return text_.size(); }
  [[nodiscard]] std::string_view untrimmed(std::string_view cell) const;

 private:
  struct Entry {
    std::size_t start = 0;
    std::size_t size = 0;
    CellType type = CellType::text;
    bool set = false;
  };

  std::vector<Entry> entries_;  ///< By column, in `given_`.
  std::string given_;
  std::string text_;
  std::vector<std::string_view> whole_;
  std::vector<std::string_view> cells_;
  bool blank_ = true;
};

}  // namespace gpurun
