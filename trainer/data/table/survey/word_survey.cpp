#include "trainer/data/table/survey/word_survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "trainer/data/refuse.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/data/table/cells/numbers.h"
#include "trainer/data/text/folding.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

/// With more letters than this in both cases, the case is what tells them apart.
constexpr int kMostLetterPairs = 5;
constexpr std::size_t kMostRecent = 2048;

/// The first 16 bytes of a cell in a batch, with zeros after its end.
std::array<std::uint64_t, 2> key_of(std::string_view cell) {
  using Key = std::array<std::uint64_t, 2>;
  static constexpr std::array<std::uint64_t, 4> kMasks = {UINT64_MAX, UINT64_MAX, 0, 0};
  Key key{};
  Key mask{};
  std::memcpy(key.data(), cell.data(), sizeof key);
  std::memcpy(
      mask.data(),
      std::as_bytes(std::span(kMasks)).data() + sizeof key - std::min(cell.size(), sizeof key),
      sizeof mask);
  return {key[0] & mask[0], key[1] & mask[1]};
}

}  // namespace

Sort WordSurvey::sort_of(std::string_view cell) {
  // Once the budget has gone on words alone, a closer look at each further cell only costs time.
  if (unlisted_ > 0 && tallies_.back().distinct == spellings_.size() + unlisted_) return Sort::word;
  if (parse_number(cell)) return Sort::number;
  if (is_missing_word(cell)) return Sort::missing_word;
  if (const auto time = parse_time(cell)) return time->partial ? Sort::partial_date : Sort::date;
  if (resembles_date(cell)) return Sort::false_date;
  const auto number = parse_styled(cell);
  if (!number) return Sort::word;
  if (!number->strange_unit) return Sort::styled;
  if (unit_.empty()) unit_ = number->unit;
  return number->unit == unit_ ? Sort::measure : Sort::word;
}

std::int32_t WordSurvey::find_or_add(std::string_view cell, const Table::File& file,
                                     std::int64_t line) {
  std::int32_t id = spellings_.find(cell);
  if (id == Dictionary::kAbsent) {
    const Sort sort = sort_of(cell);
    Tally& tally = tallies_[static_cast<std::size_t>(sort)];
    if (tally.distinct++ == 0) tally.first = {file.where(line), std::string(cell)};
    spaces_ += std::count(cell.begin(), cell.end(), ' ');
    bytes_ += std::ssize(cell);
    if (spellings_.bytes() + cell.size() > budget_bytes_) {
      ++tally.cells;
      ++unlisted_;
      return kUnlisted;
    }
    id = spellings_.add(cell);
    sorts_.push_back(sort);
    counts_.push_back(0);
  }
  return id;
}

void WordSurvey::add(const RowBatch& batch, RowBatch::Cells cells, const MissingValues& missing,
                     std::span<double> codes) {
  const auto slots = std::bit_ceil(std::min<std::size_t>(8 * (spellings_.size() + 1), kMostRecent));
  if (slots > recent_.size()) recent_.assign(slots, {});
  for (std::size_t row = 0; row < codes.size(); ++row) {
    const std::string_view cell = cells[row];
    const auto key = key_of(cell);
    constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15U;
    Recent& recent =
        recent_[((key[0] * kOdd >> 32U ^ key[0] ^ key[1]) * kOdd >> 40U) & (slots - 1)];
    std::int32_t id = recent.id;
    if (((key[0] ^ recent.key[0]) | (key[1] ^ recent.key[1])) != 0 || id == kUnlisted ||
        cell.size() > sizeof key) {
      if (missing.has(cell)) {
        codes[row] = NAN;
        continue;
      }
      id = find_or_add(cell, batch.file(), batch.line(row));
      if (cell.size() <= sizeof key) recent = {key, id};
    }
    if (id != kUnlisted) ++counts_[id];
    codes[row] = id;
  }
}

WordSurvey::Tally WordSurvey::tally(std::initializer_list<Sort> sorts) const {
  Tally sum;
  for (const Sort sort : sorts) {
    for (std::size_t id = 0; id < sorts_.size(); ++id)
      sum.cells += sorts_[id] == sort ? counts_[id] : 0;
    const Tally& part = tallies_[static_cast<std::size_t>(sort)];
    sum.cells += part.cells;
    sum.distinct += part.distinct;
    if (!sum.first) sum.first = part.first;
  }
  return sum;
}

void WordSurvey::merge_spellings() {
  Dictionary forms;
  std::vector<std::int32_t> form_of(spellings_.size());
  std::vector<std::int32_t> leaders;  // By form.
  int letter_pairs = 0;
  for (std::int32_t id = 0; id < spellings_.size(); ++id) {
    const std::string_view spelling = spellings_[id];
    form_of[id] = forms.add(folded(spelling));
    if (form_of[id] == std::ssize(leaders)) {
      leaders.push_back(id);
      continue;
    }
    if (utf8_character_size(spelling) == spelling.size()) ++letter_pairs;
    if (std::int32_t& leader = leaders[form_of[id]]; counts_[id] > counts_[leader]) leader = id;
  }
  if (letter_pairs > kMostLetterPairs) return;
  merges_ = spellings_.size() - forms.size();
  if (merges_ == 0) return;
  for (const std::int32_t form : form_of) merged_.push_back(leaders[form]);
}

void WordSurvey::report_merges(std::string_view column, std::vector<Notice>& notices) const {
  if (merges_ == 0) return;
  constexpr int kShown = 4;
  std::string pairs;
  for (std::int32_t id = 0, shown = 0; id < spellings_.size() && shown < kShown; ++id) {
    if (merged_[id] == id) continue;
    pairs += fmt::format("{}{} as {}", shown++ > 0 ? ", " : "", excerpt(spellings_[id]),
                         excerpt(spellings_[merged_[id]]));
  }
  notices.push_back(
      {"spellings_merged",
       fmt::format(
           "in the column {}, spellings that differ only in case or typography are one: {}{}",
           excerpt(column), pairs, merges_ > kShown ? ", ..." : ""),
       fmt::format("`data.types: {{{}: category}}` keeps them apart", excerpt(column))});
}

}  // namespace gpurun
