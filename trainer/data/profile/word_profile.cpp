#include "trainer/data/profile/word_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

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

/// "Yes" is; "Aa", "AaBb" and "0117" are codes.
bool is_wordy(std::string_view spelling) {
  const std::string lower = folded(spelling);
  return !parse_number(spelling) && std::set(lower.begin(), lower.end()).size() >= 3;
}

}  // namespace

CellKind WordProfile::kind_of(std::string_view cell) {
  // Once the budget has gone on words alone, a closer look at each further cell only costs time.
  if (unlisted_ > 0 && tallies_.back().distinct == spellings_.size() + unlisted_)
    return CellKind::word;
  if (parse_number(cell)) return CellKind::number;
  if (is_missing_word(cell)) return CellKind::missing_word;
  if (const auto time = parse_time(cell))
    return time->partial ? CellKind::partial_date : CellKind::date;
  const auto number = parse_styled(cell);
  if (!number) return CellKind::word;
  if (!number->strange_unit) return CellKind::styled;
  if (unit_.empty()) unit_ = number->unit;
  return number->unit == unit_ ? CellKind::measure : CellKind::word;
}

std::int32_t WordProfile::find_or_add(std::string_view cell, const Table::File& file,
                                      std::int64_t line) {
  std::int32_t id = spellings_.find(cell);
  if (id == Dictionary::kAbsent) {
    const CellKind kind = kind_of(cell);
    Tally& tally = tallies_[static_cast<std::size_t>(kind)];
    if (tally.distinct++ == 0) tally.first = {file.where(line, column_), std::string(cell)};
    spaces_ += std::count(cell.begin(), cell.end(), ' ');
    wide_ += std::ranges::count_if(cell, [](unsigned char byte) { return byte >= 0xE0; });
    bytes_ += std::ssize(cell);
    if (spellings_.bytes() + cell.size() > budget_bytes_) {
      ++tally.cells;
      ++unlisted_;
      return kUnlisted;
    }
    id = spellings_.add(cell);
    kinds_.push_back(kind);
    counts_.push_back(0);
  }
  return id;
}

void WordProfile::add(const RowBatch& batch, RowBatch::Cells cells, const MissingValues& missing,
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

WordProfile::Tally WordProfile::tally(std::initializer_list<CellKind> kinds) const {
  Tally sum;
  for (const CellKind kind : kinds) {
    for (std::size_t id = 0; id < kinds_.size(); ++id)
      sum.cells += kinds_[id] == kind ? counts_[id] : 0;
    const Tally& part = tallies_[static_cast<std::size_t>(kind)];
    sum.cells += part.cells;
    sum.distinct += part.distinct;
    if (!sum.first) sum.first = part.first;
  }
  return sum;
}

std::vector<std::int32_t> WordProfile::leaders_by(std::string (*form)(std::string_view)) const {
  Dictionary forms;
  std::vector<std::int32_t> by_id(spellings_.size());
  std::vector<std::int32_t> by_form;
  for (std::int32_t id = 0; id < spellings_.size(); ++id) {
    by_id[id] = forms.add(form(spellings_[id]));
    by_form.resize(forms.size(), id);
    if (std::int32_t& leader = by_form[by_id[id]]; counts_[id] > counts_[leader]) leader = id;
  }
  for (std::int32_t& leader : by_id) leader = by_form[leader];
  return by_id;
}

SpellingVariants WordProfile::judge_variants() const {
  const std::vector<std::int32_t> plain = leaders_by(plain_spelling);
  const std::vector<std::int32_t> loose = leaders_by(loose_spelling);
  std::map<std::int32_t, double> others;  // By leader: the cells that are spelt otherwise.
  bool has_words = false;
  SpellingVariants found;
  for (std::int32_t id = 0; id < spellings_.size(); ++id) {
    has_words = has_words || is_wordy(spellings_[id]);
    if (plain[id] == plain[loose[id]]) continue;
    others[loose[id]] += counts_[id];
    found = {.usual = spellings_[loose[id]], .other = spellings_[id]};
  }
  bool word_varies = false;
  double share = 0;  // The largest, of those that are more than a slip or two.
  for (const auto& [leader, cells] : others) {
    const bool wordy = is_wordy(spellings_[leader]);
    word_varies = word_varies || wordy;
    if (cells > 2 || (!wordy && 2 * cells >= counts_[leader]))
      share = std::max(share, cells / (cells + counts_[leader]));
  }
  // Where several words vary alike, it is the typing that does.
  if (share <= (has_words ? 0.1 : 0.01) || (word_varies && others.size() > 1)) return found;
  found.are =
      word_varies || share < 0.2 ? SpellingVariants::Are::unclear : SpellingVariants::Are::values;
  return found;
}

void WordProfile::merge_spellings(bool exact) {
  const SpellingVariants variants = judge_variants();
  apart_ = !variants.other.empty() && (exact || variants.are != SpellingVariants::Are::slips);
  merged_ = leaders_by(apart_ ? plain_spelling : loose_spelling);
  for (std::int32_t id = 0; id < spellings_.size(); ++id) merges_ += merged_[id] != id ? 1 : 0;
}

void WordProfile::report_merges(std::string_view column, std::vector<Notice>& notices) const {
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
       fmt::format("in the column {}, spellings of one value are merged: {}{}", excerpt(column),
                   pairs, merges_ > kShown ? ", ..." : ""),
       fmt::format("`data.types: {{{}: category}}` keeps those apart that differ in case",
                   excerpt(column))});
}

}  // namespace gpurun
