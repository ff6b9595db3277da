#include "trainer/data/table/column_survey.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

/// With fewer cells, it says little that all are different.
constexpr std::int64_t kEnoughCells = 20;
/// More distinct numbers than this are measurements rather than codes.
constexpr std::int64_t kMostCodes = 20;

}  // namespace

bool is_named_as_identifier(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"id", "index", "idx", "key", "row", "rowid", "rownames", "no", "no.", "#", "unnamed: 0"});
  const std::string lower = lower_case(name);
  return std::ranges::find(kNames, lower) != kNames.end() || name.ends_with("Id") ||
         (name.ends_with("ID") && name.size() > 2 && name[name.size() - 3] >= 'a') ||
         lower.ends_with("_id") || lower.ends_with(" id") || lower.ends_with(".id") ||
         lower.starts_with("id_");
}

ColumnSurvey::ColumnSurvey(std::size_t column, std::string name, const Role& role, bool as_words)
    : column_(column),
      name_(std::move(name)),
      role_(&role),
      as_words_(as_words),
      tallies_(as_words ? static_cast<std::size_t>(Sort::word) + 1 : 0) {}

void ColumnSurvey::set_limits(std::size_t budget_bytes, std::size_t most_spellings) {
  budget_bytes_ = budget_bytes;
  most_spellings_ = most_spellings;
}

double ColumnSurvey::add(const TableRows& row) {
  const std::string_view cell = row[column_];
  if (as_words_) return add_word(cell, row);
  if (mistaken_) return 0;
  const double value = read_number(cell, role_->missing);
  if (std::isinf(value)) {
    if (role_->type) refuse_number(row.where(), name_, cell, false);
    mistaken_ = true;
    return 0;
  }
  if (std::isnan(value)) return value;
  counts_rows_ = counts_rows_ && (value == last_ + 1 || (filled_ == 0 && value == 0));
  last_ = value;
  if (points_fit_thousands_) watch_points(cell);
  ++filled_;
  if (most_spellings_ > 0 && spellings_.size() <= most_spellings_) {
    spellings_.try_emplace(value, cell);
    ++spelled_;
  }
  return value;
}

void ColumnSurvey::watch_points(std::string_view number) {
  if (number.starts_with('-')) number.remove_prefix(1);
  if (number.size() <= 3 && number.find('.') == std::string_view::npos) return;
  points_fit_thousands_ = number.size() > 4 && number.size() <= 7 && !number.starts_with('0') &&
                          number[number.size() - 4] == '.';
  ++with_point_;
}

bool ColumnSurvey::may_group_thousands() const {
  // If all have the point, the two readings differ only in their unit.
  return points_fit_thousands_ && with_point_ >= 3 && with_point_ < filled_;
}

ColumnSurvey::Sort ColumnSurvey::meet(std::string_view cell, const TableRows& row) {
  Sort sort = Sort::word;
  if (parse_number(cell)) {
    sort = Sort::number;
  } else if (is_missing_word(cell)) {
    sort = Sort::missing_word;
  } else if (is_date(cell)) {
    sort = Sort::date;
  } else if (is_styled_number(cell)) {
    sort = Sort::styled;
  }
  if (Tally& counts = tally(sort); counts.distinct++ == 0) {
    counts.first = cell;
    counts.first_where = row.where();
  }
  spaces_ += std::count(cell.begin(), cell.end(), ' ');
  bytes_ += std::ssize(cell);
  return sort;
}

double ColumnSurvey::add_word(std::string_view cell, const TableRows& row) {
  if (role_->missing.has(cell)) return NAN;
  ++filled_;
  std::int32_t id = words_.find(cell);
  if (id == Dictionary::kAbsent) {
    const Sort sort = meet(cell, row);
    if (words_.bytes() + cell.size() > budget_bytes_) {
      ++tally(sort).cells;
      ++unlisted_;
      return kUnlisted;
    }
    id = words_.add(cell);
    sorts_.push_back(sort);
  }
  ++tally(sorts_[id]).cells;
  return id;
}

void ColumnSurvey::check_strays() const {
  if (!as_words_ || role_->type) return;
  const Tally& numbers = tally(Sort::number);
  const Tally& styled = tally(Sort::styled);
  const Tally& dates = tally(Sort::date);
  const Tally& words = tally(Sort::word);
  const std::int64_t strays = words.cells + dates.cells;
  if (styled.cells > 0 && strays * 4 <= numbers.cells + styled.cells) {
    refuse_number(styled.first_where, name_, styled.first, true);
  }
  // "3+" among 0, 1 and 2 is a category. One "12o" among them is a slip, and so is any amount of
  // "unknown" among measurements.
  const bool slips = strays * 100 <= numbers.cells || (strays <= 2 && strays * 3 <= numbers.cells);
  const bool measurements = numbers.distinct > kMostCodes &&
                            (strays * 10 <= numbers.cells || words.distinct + dates.distinct <= 3);
  if (strays > 0 && (slips || measurements)) {
    const Tally& stray = words.cells > 0 ? words : dates;
    refuse_number(stray.first_where, name_, stray.first, true);
  }
}

std::string_view ColumnSurvey::word_among_numbers() const {
  if (!as_words_ || role_->type || tally(Sort::number).cells * 2 < filled_) return {};
  return tally(Sort::word).first;
}

bool ColumnSurvey::numbers_identify_rows() const {
  if (most_spellings_ == 0) return counts_rows_ && filled_ >= kEnoughCells;
  // The name says so. The numbers must then be whole, and the first thousands of them distinct.
  const bool distinct = std::ssize(spellings_) == spelled_;
  return distinct && filled_ > 2 && std::ranges::all_of(spellings_, [](auto& entry) {
           return entry.first == std::floor(entry.first);
         });
}

ColumnKind ColumnSurvey::kind() const {
  if (filled_ == 0) return ColumnKind::empty;
  if (!as_words_) {
    return !role_->insisted && numbers_identify_rows() ? ColumnKind::identifier
                                                       : ColumnKind::number;
  }
  if (role_->type) return ColumnKind::category;
  const std::int64_t cells = filled_ - tally(Sort::missing_word).cells;
  if (tally(Sort::date).cells * 10 >= cells * 9) return ColumnKind::date;
  const std::int64_t distinct = words_.size() + unlisted_;
  // Some languages put no spaces between words, so length counts too.
  const bool phrases = spaces_ >= 2 * distinct || bytes_ >= 80 * distinct;
  const bool sentences = spaces_ >= 3 * distinct || bytes_ >= 80 * distinct;
  if ((sentences && distinct > 1000) ||
      (distinct * 2 > cells && (cells >= kEnoughCells ? phrases : sentences))) {
    return ColumnKind::free_text;
  }
  const bool enough = cells >= kEnoughCells || (cells > 2 && is_named_as_identifier(name_));
  return enough && distinct * 10 > cells * 9 ? ColumnKind::identifier : ColumnKind::category;
}

}  // namespace gpurun
