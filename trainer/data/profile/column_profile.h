#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/profile/column_roles.h"
#include "trainer/data/profile/word_profile.h"

namespace gpurun {

/// What a column turns out to hold. Numbers, categories and dates can be features.
enum class ColumnKind { empty, number, category, identifier, date, free_text };

/// What a profile takes a column's cells for.
struct ParseMode {
  enum class As { numbers, dates, words };
  As as = As::numbers;
  std::string unit;       ///< A word that follows the numbers.
  bool final = false;     ///< Another mode has been tried, and did not fit.
  bool of_codes = false;  ///< Numbers are read as words, to see whether 0117 and 117 differ.
};

/// Watches the cells of one column of the training table go by, and gives each a code: its value,
/// its time, or the id of its spelling. A missing cell is NaN.
class alignas(kCacheLine) ColumnProfile {
 public:
  /// `role` must outlive the profile. Without `mode`, it starts with what the role suggests.
  ColumnProfile(std::size_t column, std::string name, const ColumnRole& role,
                std::optional<ParseMode> mode = {});

  /// `most_spellings` is how many distinct numbers to remember as they were written.
  void set_limits(std::size_t budget_bytes, std::size_t most_spellings);
  /// Sets a code for each row of `batch`, in which this is the column `index`.
  void add(const RowBatch& batch, std::size_t index, std::span<double> codes);
  /// If there is one, the codes are void, and the profile must start over with it.
  [[nodiscard]] std::optional<ParseMode> better_mode(bool ended) const;
  /// After the last row: refuses what cannot be read as the job asks, or can be in two ways.
  void finish(const DataRequest& request);

  [[nodiscard]] std::size_t column() const { return column_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const ColumnRole& role() const { return *role_; }
  [[nodiscard]] const ParseMode& mode() const { return mode_; }
  /// Whether codes are ids. If so, a cell that only resembles a missing one, as `NA`, has an id.
  [[nodiscard]] bool as_words() const { return words_ != nullptr; }
  /// Each of these is null unless the column is read so.
  [[nodiscard]] const NumberReader* numbers() const { return numbers_.get(); }
  [[nodiscard]] const DateReader* dates() const { return dates_.get(); }
  [[nodiscard]] const WordProfile* words() const { return words_.get(); }
  /// The distinct numbers as first written; one more than the limit if there are too many.
  [[nodiscard]] const std::map<double, std::string>& spellings() const { return spellings_; }

  /// Refuses a column of words that is really one of numbers, with stray words.
  void check_strays() const;
  /// Says so if texts such as "007" are read as numbers, as they would be in CSV.
  void report_codes(std::vector<Notice>& notices) const;
  /// A category whose cells are mostly numbers; the first word in it, or empty.
  [[nodiscard]] std::string word_among_numbers() const;
  [[nodiscard]] ColumnKind kind() const;

 private:
  void add_numbers(const RowBatch& batch, RowBatch::Cells cells, std::span<double> codes);
  void watch_number(std::string_view cell, double value);
  [[noreturn]] void refuse_words(const DataRequest& request) const;
  [[nodiscard]] bool numbers_identify_rows() const;
  [[nodiscard]] ColumnKind kind_of_words() const;

  std::size_t column_;
  std::string name_;
  const ColumnRole* role_;
  ParseMode mode_;
  bool may_be_dates_;  ///< By its name, and all its numbers can be: a spreadsheet has lost the
                       ///< format.
  std::unique_ptr<NumberReader> numbers_;
  std::unique_ptr<DateReader> dates_;
  std::unique_ptr<WordProfile> words_;
  bool mistaken_ = false;  ///< A word turned up among numbers.
  std::int64_t filled_ = 0;

  double last_ = 0;
  bool counts_rows_ = true;   ///< The numbers are 0, 1, 2, ... or 1, 2, 3, ...
  std::int64_t amounts_ = 0;  ///< The numbers other than 0.
  /// The sizes of the longest number such as 0117, and of the shortest of all.
  std::size_t padded_ = 0;
  std::size_t shortest_ = SIZE_MAX;
  std::string code_;  ///< The first of those, if its file has types and holds it as a text.
  std::optional<double> respelt_;  ///< A value that has two spellings.
  std::size_t most_spellings_ = 0;
  std::map<double, std::string> spellings_;
  std::int64_t spelled_ = 0;  ///< The cells that went into `spellings_`.
};

/// "id", "user_id", "PassengerId", "index" and the like.
[[nodiscard]] bool is_named_as_identifier(std::string_view name);

}  // namespace gpurun
