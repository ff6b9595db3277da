#include "trainer/data/profile/column_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

/// With fewer cells, it says little that all are different.
constexpr std::int64_t kEnoughCells = 20;
/// More distinct numbers than this are measurements rather than codes.
constexpr std::int64_t kMostCodes = 20;
/// Up to a day's quarters of an hour, times or months alone do well as categories.
constexpr std::int64_t kMostTimeSlots = 96;

using As = ParseMode::As;

ParseMode first_mode(const ColumnRole& role) {
  if (role.type == ColumnType::category || role.type == ColumnType::text)
    return {.as = As::words, .final = true};
  return {.as = role.type == ColumnType::date ? As::dates : As::numbers};
}

bool is_named_as_date(std::string_view name) {
  const std::string lower = folded(name);
  const std::size_t last_word = lower.find_last_of("_ .-") + 1;
  return lower == "day" ||
         std::ranges::any_of(std::array{"date", "datum", "timestamp"}, [&](std::string_view word) {
           return lower.substr(last_word) == word || lower.starts_with(std::string(word) + '_');
         });
}

WordProfile::Tally numbers_in(const WordProfile& words) {
  return words.tally({CellKind::number, CellKind::styled});
}

WordProfile::Tally strays_in(const WordProfile& words) {
  return words.tally({CellKind::word, CellKind::measure, CellKind::partial_date, CellKind::date});
}

}  // namespace

bool is_named_as_identifier(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"id", "index", "idx", "key", "row", "rowid", "rownames", "no", "no.", "#", "unnamed: 0"});
  const std::string lower = folded(name);
  return std::ranges::find(kNames, lower) != kNames.end() || name.ends_with("Id") ||
         (name.ends_with("ID") && name.size() > 2 && name[name.size() - 3] >= 'a') ||
         lower.ends_with("_id") || lower.ends_with(" id") || lower.ends_with(".id") ||
         lower.starts_with("id_");
}

ColumnProfile::ColumnProfile(std::size_t column, std::string name, const ColumnRole& role,
                             std::optional<ParseMode> mode)
    : column_(column),
      name_(std::move(name)),
      role_(&role),
      mode_(mode ? *std::move(mode) : first_mode(role)),
      may_be_dates_(is_named_as_date(name_) && !role.type && !role.target &&
                    role.rules != PreprocessingRules::first) {
  if (mode_.as == As::numbers) {
    numbers_ = std::make_unique<NumberReader>(name_, column, role.missing, nullptr, role.rules,
                                              mode_.unit);
  } else if (mode_.as == As::dates) {
    dates_ = std::make_unique<DateReader>(name_, column, role.missing, nullptr, role.rules);
  } else {
    words_ = std::make_unique<WordProfile>(column);
  }
}

void ColumnProfile::set_limits(std::size_t budget_bytes, std::size_t most_spellings) {
  if (words_) words_->set_budget(budget_bytes);
  most_spellings_ = most_spellings;
  counts_rows_ = most_spellings == 0;  // Else the spellings tell.
}

void ColumnProfile::add(const RowBatch& batch, std::size_t index, std::span<double> codes) {
  const RowBatch::Cells cells = batch.cells(index);
  if (numbers_) {
    add_numbers(batch, cells, codes);
    return;
  }
  if (dates_) {
    dates_->enter(batch.file());
    for (std::size_t row = 0; row < codes.size(); ++row) {
      codes[row] = dates_->read(cells[row], batch.line(row));
    }
  } else if (role_->lists_labels) {
    for (std::size_t row = 0; row < codes.size(); ++row)
      codes[row] = !cells[row].empty() && role_->missing.has(cells[row]) ? NAN : 0;
  } else {
    words_->add(batch, cells, role_->missing, codes);
  }
  filled_ += std::ranges::count_if(codes, [](double code) { return !std::isnan(code); });
}

void ColumnProfile::add_numbers(const RowBatch& batch, RowBatch::Cells cells,
                                std::span<double> codes) {
  NumberReader& reader = *numbers_;
  reader.enter(batch.file());
  const char mark = reader.mark();
  const bool three_decimals = parse_short_decimals(cells, mark, codes);
  bool trusted = reader.takes_all_as_they_are(three_decimals);
  std::int64_t gaps = 0;
  for (std::size_t row = 0; row < codes.size() && !mistaken_; ++row) {
    if (!std::isnan(codes[row]) &&
        (trusted || (reader.mark() == mark && reader.takes_as_it_is(cells[row], codes[row])))) {
      continue;
    }
    codes[row] = reader.read(cells[row], batch.line(row));
    trusted = reader.mark() == mark && reader.takes_all_as_they_are(three_decimals);
    mistaken_ = std::isinf(codes[row]);
    if (std::isnan(codes[row])) ++gaps;
  }
  if (mistaken_) {
    std::ranges::fill(codes, 0);
    return;
  }
  const std::int64_t filled = filled_ + std::ssize(codes) - gaps;
  amounts_ += std::ssize(codes) - gaps - std::ranges::count(codes, 0.0);
  const auto is_time = [](double code) {
    return std::isnan(code) || !std::isnan(time_of_number(code));
  };
  may_be_dates_ = may_be_dates_ && std::ranges::all_of(codes, is_time);
  std::size_t shortest = shortest_;
  for (std::size_t row = 0; row < codes.size(); ++row) {
    const std::string_view cell = cells[row];
    if (cell.size() < shortest && !std::isnan(codes[row])) shortest = cell.size();
    // A batch has bytes to spare after its cells. No branch, since a first 0 is common.
    const unsigned two = static_cast<unsigned char>(*cell.data()) << 8U |
                         static_cast<unsigned char>(*(cell.data() + 1));
    if (two - ('0' << 8U | '0') <= 9 && std::ranges::all_of(cell, is_digit) && cell.size() > 1) {
      if (code_.empty() && batch.file().layout.is_typed() && type_of(cell) == CellType::text)
        code_ = cell;
      padded_ = std::max(padded_, cell.size());
    }
  }
  shortest_ = shortest;
  // In most columns, the first few cells show that there is nothing else to watch for.
  const auto watching = [&] {
    return counts_rows_ || (most_spellings_ > 0 && spellings_.size() <= most_spellings_);
  };
  for (std::size_t row = 0; row < codes.size() && watching(); ++row) {
    if (!std::isnan(codes[row])) watch_number(cells[row], codes[row]);
  }
  filled_ = filled;
}

void ColumnProfile::watch_number(std::string_view cell, double value) {
  counts_rows_ = counts_rows_ && (value == last_ + 1 || (filled_ == 0 && value == 0));
  last_ = value;
  ++filled_;
  if (most_spellings_ == 0 || spellings_.size() > most_spellings_) return;
  const std::string& first = spellings_.try_emplace(value, cell).first->second;
  ++spelled_;
  // As classes, 1.1 and 1.10 may be two, and so may codes too long for a number.
  if (first == cell || respelt_ || !role_->target) return;
  const bool classes = value == std::floor(value) || most_spellings_ > kMostCodes;
  if (classes && parse_number(cell) && parse_number(first) &&
      plain_spelling(cell) != plain_spelling(first))
    respelt_ = value;
}

std::optional<ParseMode> ColumnProfile::better_mode(bool ended) const {
  if (mistaken_) return ParseMode{.as = As::words, .final = !mode_.unit.empty()};
  if (numbers_ && !mode_.final && !role_->type && (respelt_ || padded_ > shortest_))
    return ParseMode{.as = As::words, .final = respelt_ >= 1e15, .of_codes = true};
  if (numbers_ && may_be_dates_ && ended && filled_ > 0 && numbers_->unit().empty())
    return ParseMode{.as = As::dates};
  if (dates_ && !role_->type && dates_->strays() > filled_) {
    return ParseMode{.as = As::words, .final = true};
  }
  if (!words_ || mode_.final) return std::nullopt;
  if (mode_.of_codes && strays_in(*words_).cells == 0) {
    const bool amounts = role_->target && numbers_in(*words_).distinct > 5 * kMostCodes;
    if (!ended || (!amounts && words_->judge_variants().are != SpellingVariants::Are::slips))
      return std::nullopt;
    return ParseMode{.final = true};
  }
  if (role_->target) return std::nullopt;
  const std::int64_t cells = filled_ - words_->tally({CellKind::missing_word}).cells;
  const auto measures = words_->tally({CellKind::measure});
  if (measures.cells == cells && cells > 0 && (role_->type || measures.distinct > kMostCodes)) {
    return ParseMode{.unit = words_->unit(), .final = true};
  }
  if (role_->type) return std::nullopt;
  const auto times = words_->tally({CellKind::date, CellKind::partial_date});
  const bool too_many = times.distinct > kMostTimeSlots || kind_of_words() != ColumnKind::category;
  // Numbers among dates may be dates too, as 20240131 is.
  const std::int64_t dates = too_many ? times.cells : words_->tally({CellKind::date}).cells;
  const std::int64_t numbers = std::min(words_->tally({CellKind::number}).cells, 4 * dates);
  if (2 * (dates + numbers) > cells) return ParseMode{.as = As::dates};
  return std::nullopt;
}

void ColumnProfile::refuse_words(const DataRequest& request) const {
  const auto strays = strays_in(*words_);
  if (numbers_in(*words_).cells >= strays.cells) {
    refuse_number(strays.first.where, name_, strays.first.cell, false);
  }
  const std::string found =
      fmt::format("the column {} holds words, such as {} at {}", excerpt(name_),
                  excerpt(strays.first.cell), strays.first.where);
  if (role_->target && request.spec.task == Task::regression) {
    refuse_key(request.places.of("data.task"), "`task: regression` needs numbers, and " + found,
               "remove `data.task`, so that the words are classes; or name another target");
  }
  if (role_->target && request.spec.target.size() > 1) {
    refuse_key(request.places.of("data.target"),
               "several targets must all be numbers, and " + found,
               "name one target, or only columns of numbers; for columns of yes and no, set "
               "`data.task: multilabel`");
  }
  refuse_key(request.places.of("data.types." + name_), "`data.types` says `number`, and " + found,
             "remove the entry, or list the words in `data.missing`");
}

void ColumnProfile::finish(const DataRequest& request) {
  if (numbers_) numbers_->check_percentages(amounts_);
  if (!words_) {
    if (const Diagnosis* doubt = numbers_ ? numbers_->doubt() : dates_->doubt())
      throw Error(*doubt);
    return;
  }
  if (role_->type == ColumnType::text) return;
  const bool typed = role_->type == ColumnType::category;
  if (role_->type && !typed) refuse_words(request);
  if (!role_->target && kind() != ColumnKind::category) return;
  words_->merge_spellings(typed);
  // An input loses nothing by keeping two spellings apart, but a target does.
  if (typed || !role_->target || !words_->tells_variants_apart()) return;
  if (const SpellingVariants variants = words_->judge_variants();
      variants.are == SpellingVariants::Are::unclear) {
    refuse_key(request.places.of("data.target"),
               fmt::format("{} and {} in the target {} may be one class or two",
                           excerpt(variants.usual), excerpt(variants.other), excerpt(name_)),
               fmt::format("if one, spell them alike; if two, set `data.types: {{{}: category}}`",
                           excerpt(name_)));
  }
}

void ColumnProfile::check_strays() const {
  if (!words_ || role_->type) return;
  const auto numbers = numbers_in(*words_);
  const auto strays = strays_in(*words_);
  // "3+" among 0, 1 and 2 is a category. One "12o" among them is a slip, and so is any amount of
  // "unknown" among measurements.
  const bool slips = strays.cells * 100 <= numbers.cells ||
                     (strays.cells <= 2 && strays.cells * 3 <= numbers.cells);
  const bool measurements =
      numbers.distinct > kMostCodes && (strays.cells * 10 <= numbers.cells || strays.distinct <= 3);
  const bool styled =
      words_->tally({CellKind::styled}).cells > 0 && strays.cells * 4 <= numbers.cells;
  if (strays.cells > 0 && (slips || measurements || styled)) {
    refuse_number(strays.first.where, name_, strays.first.cell, true);
  }
}

void ColumnProfile::report_codes(std::vector<Notice>& notices) const {
  if (code_.empty() || role_->type || role_->target || kind() != ColumnKind::number) return;
  notices.push_back(
      {"codes_as_numbers",
       fmt::format("the column {} holds texts such as {}, which are read as numbers",
                   excerpt(name_), excerpt(code_)),
       fmt::format("if they are codes, set `data.types: {{{}: category}}`", excerpt(name_))});
}

std::string ColumnProfile::word_among_numbers() const {
  if (!words_ || role_->type || numbers_in(*words_).cells * 2 < filled_) return {};
  return strays_in(*words_).first.cell;
}

bool ColumnProfile::numbers_identify_rows() const {
  if (most_spellings_ == 0) return counts_rows_ && filled_ >= kEnoughCells;
  // The name says so. The numbers must then be whole, and the first thousands of them distinct.
  const bool distinct = std::ssize(spellings_) == spelled_;
  return distinct && filled_ > 2 && std::ranges::all_of(spellings_, [](auto& entry) {
           return entry.first == std::floor(entry.first);
         });
}

ColumnKind ColumnProfile::kind() const {
  if (filled_ == 0) return ColumnKind::empty;
  if (words_) return kind_of_words();
  if (dates_) return ColumnKind::date;
  return !role_->named_by_job && numbers_identify_rows() ? ColumnKind::identifier
                                                         : ColumnKind::number;
}

ColumnKind ColumnProfile::kind_of_words() const {
  if (role_->type == ColumnType::text) return ColumnKind::free_text;
  if (role_->type) return ColumnKind::category;
  const std::int64_t cells = filled_ - words_->tally({CellKind::missing_word}).cells;
  const std::int64_t distinct = words_->spellings().size() + words_->unlisted();
  const std::int64_t spaces = words_->spaces();
  const std::int64_t bytes = words_->bytes();
  // Some languages put no spaces between words, so length counts too.
  const bool phrases = spaces >= 2 * distinct || bytes >= 80 * distinct;
  const bool sentences = spaces >= 3 * distinct || bytes >= 80 * distinct;
  if ((sentences && distinct > 1000) ||
      (distinct * 2 > cells && (cells >= kEnoughCells ? phrases : sentences))) {
    return ColumnKind::free_text;
  }
  const bool enough = cells >= kEnoughCells || (cells > 2 && is_named_as_identifier(name_));
  const bool unique = enough && distinct * 10 > cells * 9;
  if (role_->may_be_bag && !is_named_as_identifier(name_)) {
    // Short titles, and sentences among many copies of "no comment", are better used than lost.
    const std::int64_t gaps = spaces + words_->wide() / 2;
    const bool varied = distinct >= 30 && distinct * 10 > cells;
    if ((unique && gaps * 2 > distinct) || (varied && gaps >= 3 * distinct))
      return ColumnKind::free_text;
  }
  return unique ? ColumnKind::identifier : ColumnKind::category;
}

}  // namespace gpurun
