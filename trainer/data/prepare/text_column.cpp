// Finds the text in a table. The profile is not asked, since it refuses doubtful numbers and dates,
// which are of no concern in columns that are left out.
#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/prepare/prepare.h"
#include "trainer/data/profile/column_profile.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/dates.h"

namespace gpurun {
namespace {

constexpr int kJudgedRows = 1000;

/// How much a column looks like the text to learn from, the least first.
enum class Likeness { none, words, phrases, varied_phrases, prose };

class TextCandidate {
 public:
  void add(std::string_view cell) {
    if (is_missing_word(cell)) return;
    ++filled_;
    if (parse_styled(cell) || parse_number(cell) || parse_time(cell)) return;
    ++words_;
    distinct_.add(cell);
    // Scripts without spaces take three bytes for a character, and about two of those for a word.
    const auto wide = std::ranges::count_if(cell, [](unsigned char byte) { return byte >= 0xE0; });
    const std::int64_t gaps = std::ranges::count(cell, ' ') + wide / 3;
    gaps_ += gaps;
    if (gaps > 0) ++phrases_;
  }

  [[nodiscard]] Likeness likeness(std::string_view name) const {
    if (2 * words_ <= filled_ || is_named_as_identifier(name)) return Likeness::none;
    if (2 * phrases_ < words_) return Likeness::words;
    // A question may stand in the rows of each of its answers.
    const bool varied = 2 * distinct_.size() > words_ || distinct_.size() >= kJudgedRows / 10;
    if (!varied) return Likeness::phrases;
    // A title has three or four words.
    return gaps_ >= 4 * words_ ? Likeness::prose : Likeness::varied_phrases;
  }

 private:
  std::int64_t filled_ = 0;
  std::int64_t words_ = 0;    ///< Cells that are no number and no date.
  std::int64_t phrases_ = 0;  ///< Those of them that have several words.
  std::int64_t gaps_ = 0;     ///< Between their words.
  Dictionary distinct_;
};

/// The two that are most like a text, in the table's order; or the one; or none.
std::vector<std::string> likeliest_texts(const Table& table, std::span<const std::size_t> columns,
                                         std::span<const TextCandidate> candidates) {
  std::vector<std::size_t> chosen;
  for (const Likeness wanted : {Likeness::prose, Likeness::varied_phrases}) {
    for (std::size_t i = 0; i < columns.size() && chosen.size() < 2; ++i) {
      if (candidates[i].likeness(table.names()[columns[i]]) == wanted) chosen.push_back(columns[i]);
    }
  }
  std::ranges::sort(chosen);
  std::vector<std::string> names;
  names.reserve(chosen.size());
  for (const std::size_t column : chosen) names.push_back(table.names()[column]);
  return names;
}

}  // namespace

std::vector<std::string> find_text_columns(const DataRequest& request, const Sources& sources) {
  for (const std::filesystem::path& file : sources[Split::train].files) require_regular_file(file);
  const Table table(sources[Split::train].files, request);
  const ColumnRoles roles = assign_roles(table, request);
  std::vector<std::size_t> columns = roles.inputs();
  std::vector<std::string> names;
  for (const std::size_t column : columns) {
    if (roles.of[column].type == ColumnType::text && names.size() < 2)
      names.push_back(table.names()[column]);
  }
  if (!names.empty()) return names;
  std::erase_if(columns, [&](std::size_t column) {
    return roles.of[column].type || table.names()[column] == sources.image_column;
  });
  std::vector<TextCandidate> candidates(columns.size());
  TableRows row(table);
  int rows = 0;
  for (; rows < kJudgedRows && row.next(); ++rows) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string_view cell = row[columns[i]];
      if (!roles.of[columns[i]].missing.has(cell)) candidates[i].add(cell);
    }
  }
  // Reading the table says that it has no rows.
  if (rows == 0 && !columns.empty()) return {table.names()[columns.front()]};
  if (mixes_inputs(request)) names = likeliest_texts(table, columns, candidates);
  if (!names.empty()) return names;

  Likeness best = Likeness::words;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::string& name = table.names()[columns[i]];
    const Likeness likeness = candidates[i].likeness(name);
    if (likeness > best) names.clear();
    if (likeness >= best) names.push_back(name);
    best = std::max(best, likeness);
  }
  if (names.size() == 1) return names;
  if (names.empty()) {
    refuse_for_pretrained(
        request,
        sources.image_column.empty()
            ? "the table has no column of text among " + excerpts(table.names())
            : fmt::format("the column {} names image files", excerpt(sources.image_column)));
  }
  refuse_key(request.places.of("data.text.column"),
             fmt::format("the columns {} may each be the text", excerpts(names)),
             "name one in `data.text.column`, or list two there for a pair of texts");
}

}  // namespace gpurun
