#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dictionary.h"
#include "trainer/data/table/roles.h"
#include "trainer/data/table/table_rows.h"

namespace gpurun {

enum class ColumnKind { empty, number, category, identifier, date, free_text };

/// Watches the cells of one column of the training table go by, and gives each a code: its value
/// while the column is taken for numbers, else the id of its spelling. A missing cell is NaN.
class ColumnSurvey {
 public:
  /// The code of a spelling for which the memory budget had no room.
  static constexpr double kUnlisted = -1;

  /// `role` must outlive the survey.
  ColumnSurvey(std::size_t column, std::string name, const Role& role, bool as_words);

  /// `most_spellings` is how many distinct numbers to remember as they were written.
  void set_limits(std::size_t budget_bytes, std::size_t most_spellings);
  double add(const TableRows& row);

  [[nodiscard]] std::size_t column() const { return column_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Role& role() const { return *role_; }
  /// Whether codes are ids. If so, a cell that only resembles a missing one, as `NA`, has an id.
  [[nodiscard]] bool as_words() const { return as_words_; }
  /// A word turned up among numbers: the codes are void, and the survey must start over as words.
  [[nodiscard]] bool mistaken() const { return mistaken_; }
  [[nodiscard]] const Dictionary& words() const { return words_; }
  [[nodiscard]] bool has_unlisted() const { return unlisted_ > 0; }
  /// The distinct numbers as first written; one more than the limit if there are too many.
  [[nodiscard]] const std::map<double, std::string>& spellings() const { return spellings_; }

  /// Refuses a column of words that is really one of numbers, with stray words or in another style.
  void check_strays() const;
  /// A category whose cells are mostly numbers; the first word in it, or empty.
  [[nodiscard]] std::string_view word_among_numbers() const;
  /// Whether the numbers look like "950" and "12.500", where the point may separate thousands.
  [[nodiscard]] bool may_group_thousands() const;
  [[nodiscard]] ColumnKind kind() const;

 private:
  enum class Sort : std::uint8_t { number, styled, missing_word, date, word };
  struct Tally {
    std::int64_t cells = 0;
    std::int64_t distinct = 0;
    std::string first;
    std::string first_where;
  };

  void watch_points(std::string_view number);
  double add_word(std::string_view cell, const TableRows& row);
  Sort meet(std::string_view cell, const TableRows& row);
  [[nodiscard]] Tally& tally(Sort sort) { return tallies_[static_cast<std::size_t>(sort)]; }
  [[nodiscard]] const Tally& tally(Sort sort) const {
    return tallies_[static_cast<std::size_t>(sort)];
  }
  [[nodiscard]] bool numbers_identify_rows() const;

  std::size_t column_;
  std::string name_;
  const Role* role_;
  bool as_words_;
  bool mistaken_ = false;
  std::int64_t filled_ = 0;

  double last_ = 0;
  bool counts_rows_ = true;  ///< The numbers are 0, 1, 2, ... or 1, 2, 3, ...
  bool points_fit_thousands_ = true;
  std::int64_t with_point_ = 0;  ///< Counted only while they fit.
  std::size_t most_spellings_ = 0;
  std::map<double, std::string> spellings_;
  std::int64_t spelled_ = 0;  ///< The cells that went into `spellings_`.

  std::size_t budget_bytes_ = 0;
  Dictionary words_;
  std::vector<Sort> sorts_;  ///< By id.
  std::int64_t unlisted_ = 0;
  std::int64_t spaces_ = 0;  ///< In the distinct spellings.
  std::int64_t bytes_ = 0;   ///< Likewise.
  std::vector<Tally> tallies_;
};

/// "id", "user_id", "PassengerId", "index" and the like.
[[nodiscard]] bool is_named_as_identifier(std::string_view name);

}  // namespace gpurun
