#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dictionary.h"
#include "trainer/data/profile/pipeline.h"
#include "trainer/data/profile/row_batch.h"
#include "trainer/data/sources/table/cell_readers.h"

namespace gpurun {

/// What a cell among words looks like.
enum class CellKind : std::uint8_t {
  number,
  styled,  ///< A number that is not plain.
  missing_word,
  date,
  partial_date,  ///< A month or a time of day alone.
  measure,       ///< A number with the column's first unit that is a word: "3 kg".
  word,
};

/// What it means that spellings differ only in their case or in spare zeros.
struct SpellingVariants {
  enum class Are { slips, values, unclear } are = Are::slips;
  std::string_view usual, other;  ///< An example.
};

/// Lists and counts the spellings in a column of words, within a budget of memory.
class alignas(kCacheLine) WordProfile {
 public:
  /// The code of a spelling for which the budget had no room.
  static constexpr std::int32_t kUnlisted = -1;

  struct Tally {
    std::int64_t cells = 0;
    std::int64_t distinct = 0;  ///< Each unlisted cell counts.
    LocatedCell first;
  };

  explicit WordProfile(std::size_t column) : column_(column) {}

  void set_budget(std::size_t bytes) { budget_bytes_ = bytes; }
  /// Sets the code of each cell of a batch: its id, or NaN if it is missing.
  void add(const RowBatch& batch, RowBatch::Cells cells, const MissingValues& missing,
           std::span<double> codes);
  /// Makes one of the spellings with the same `plain_spelling`; and unless `exact`, of those with
  /// the same `loose_spelling` if their counts show them to be slips.
  void merge_spellings(bool exact);
  [[nodiscard]] SpellingVariants judge_variants() const;
  /// After `merge_spellings`: whether some such spellings have stayed apart.
  [[nodiscard]] bool tells_variants_apart() const { return apart_; }

  [[nodiscard]] const Dictionary& spellings() const { return spellings_; }
  /// The id of the most frequent spelling that `id` is merged with.
  [[nodiscard]] std::int32_t merged(std::int32_t id) const {
    return merged_.empty() ? id : merged_[id];
  }
  /// How many spellings were merged into others.
  [[nodiscard]] std::int32_t merges() const { return merges_; }
  /// Adds a notice if there are any.
  void report_merges(std::string_view column, std::vector<Notice>& notices) const;

  /// The sum for these kinds, with the first cell of the first of them that has one.
  [[nodiscard]] Tally tally(std::initializer_list<CellKind> kinds) const;
  [[nodiscard]] const std::string& unit() const { return unit_; }
  [[nodiscard]] std::int64_t unlisted() const { return unlisted_; }
  /// In the distinct spellings.
  [[nodiscard]] std::int64_t spaces() const { return spaces_; }
  /// Characters of three bytes or more, as scripts without spaces have.
  [[nodiscard]] std::int64_t wide() const { return wide_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  /// A spelling of up to 16 bytes, padded with zeros, which no cell holds.
  struct Recent {
    std::array<std::uint64_t, 2> key{};
    std::int32_t id = kUnlisted;
  };

  /// By id: the most frequent spelling with the same `form`.
  [[nodiscard]] std::vector<std::int32_t> leaders_by(std::string (*form)(std::string_view)) const;
  CellKind kind_of(std::string_view cell);
  std::int32_t find_or_add(std::string_view cell, const Table::File& file, std::int64_t line);

  std::size_t column_;
  std::size_t budget_bytes_ = 0;
  Dictionary spellings_;
  /// In front of `spellings_`, where comparing sizes and bytes costs mispredicted branches.
  std::vector<Recent> recent_;
  std::vector<CellKind> kinds_;        ///< By id.
  std::vector<std::uint32_t> counts_;  ///< By id.
  std::vector<std::int32_t> merged_;   ///< By id, or empty.
  std::int32_t merges_ = 0;
  bool apart_ = false;
  std::array<Tally, static_cast<std::size_t>(CellKind::word) + 1>
      tallies_;  ///< Their cells are the unlisted ones.
  std::string unit_;
  std::int64_t unlisted_ = 0;
  std::int64_t spaces_ = 0;
  std::int64_t wide_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace gpurun
