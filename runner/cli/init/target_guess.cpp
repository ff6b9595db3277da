#include "runner/cli/init/data_guess.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/sources.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/dates.h"
#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {
namespace {

constexpr std::size_t kSampleRows = 2000;
constexpr std::size_t kSampleCells = 1'000'000;

/// Names that say that a column is the target, and then names that often are.
constexpr auto kPlainNames =
    std::to_array<std::string_view>({"target", "label", "labels", "class", "outcome", "response"});
constexpr auto kUsualNames = std::to_array<std::string_view>(
    {"y", "survived", "churn", "churned", "diagnosis", "species", "sentiment", "spam", "fraud",
     "quality", "saleprice", "price", "value"});

struct Column {
  std::string name;
  std::vector<std::string> cells;  ///< Those that are not empty.

  [[nodiscard]] std::size_t distinct() const {
    return std::set<std::string_view>(cells.begin(), cells.end()).size();
  }
  template <typename Predicate>
  [[nodiscard]] bool mostly(Predicate holds) const {
    return std::ranges::count_if(cells, holds) * 10 > std::ssize(cells) * 9;
  }
  [[nodiscard]] bool is_numeric() const {
    return mostly([](const std::string& cell) {
      return parse_number(cell) || is_styled_number(cell) || is_missing_word(cell);
    });
  }
  [[nodiscard]] bool repeats() const { return distinct() * 2 <= cells.size(); }
};

std::vector<Column> first_rows(const Table& table) {
  std::vector<Column> columns;
  for (const std::string& name : table.names()) columns.push_back({name});
  const std::size_t most = std::clamp<std::size_t>(kSampleCells / columns.size(), 20, kSampleRows);
  TableRows row(table);
  for (std::size_t count = 0; count < most && row.next(); ++count) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!row[i].empty()) columns[i].cells.emplace_back(row[i]);
    }
  }
  return columns;
}

/// In a table of words alone, a header is a first row whose classes never come again.
bool starts_with_names(const std::vector<Column>& columns) {
  return std::ranges::none_of(columns, [](const Column& column) {
    if (column.cells.empty()) return false;
    const std::string& top = column.cells.front();
    return parse_number(top) || (column.repeats() && std::ranges::count(column.cells, top) > 1);
  });
}

/// "median_house_value" and "SalePrice" end in "value" and "price".
std::string last_word(std::string_view name) {
  const auto is = [&](std::size_t at, auto kind) {
    return kind(static_cast<unsigned char>(name[at])) != 0;
  };
  std::size_t start = name.size();
  while (start > 0 && is(start - 1, ::isalnum)) {
    --start;
    if (start > 0 && is(start, ::isupper) && is(start - 1, ::islower)) break;
  }
  return folded(name.substr(start));
}

bool could_be_target(const Column& column) {
  if (column.cells.empty() || last_word(column.name) == "id") return false;
  if (column.mostly([](const std::string& cell) { return parse_time(cell).has_value(); }))
    return false;
  return column.is_numeric() || column.repeats();
}

/// Higher for a name that says more.
int promise_of(const Column& column, bool beside_x) {
  const std::string name = folded(column.name);
  if (std::ranges::count(kPlainNames, name) > 0) return 3;
  const std::string word = last_word(column.name);
  if (word == "target" || word == "label") return 2;
  if (name == "y") return beside_x ? 0 : 2;  // It may be a coordinate.
  return word != "y" && std::ranges::count(kUsualNames, word) > 0 ? 1 : 0;
}

void choose_target(const std::vector<Column>& columns, DataGuess& guess) {
  const bool beside_x =
      std::ranges::any_of(columns, [](const Column& column) { return folded(column.name) == "x"; });
  const Column* best = nullptr;
  std::vector<std::string> names;
  for (const Column& column : columns) {
    names.push_back(column.name);
    if (!could_be_target(column)) continue;
    if (best == nullptr || promise_of(column, beside_x) >= promise_of(*best, beside_x)) {
      best = &column;
    }
  }
  if (best == nullptr) {
    refuse_key(guess.spec.train.files.front(), "no column looks like something to predict",
               fmt::format("name one of {} with --target", excerpts(names)));
  }
  const char* reason =
      best == &columns.back() ? "it is the last column" : "it is the last column that could be one";
  guess.spec.target = {best->name};
  guess.target_is_guessed = true;
  guess.remarks.push_back(fmt::format(
      "The target {} is a guess: {}. Change `target` if you want another.", excerpt(best->name),
      promise_of(*best, beside_x) > 0 ? "its name suggests it" : reason));
}

/// `--target a,b` means two columns, unless there is one of that name.
void split_targets(const Table& table, std::vector<std::string>& targets) {
  if (targets.size() != 1 || table.find(targets.front())) return;
  const std::string list = std::exchange(targets, {}).front();
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    targets.emplace_back(trim(std::string_view(list).substr(start, end - start)));
    start = end + 1;
  }
}

}  // namespace

void guess_columns(DataGuess& guess) {
  DataSpec& spec = guess.spec;
  DataRequest request{.spec = spec};
  const Sources sources = find_sources({.spec = {.train = spec.train, .text = TextSpec{}}});
  const std::vector<std::filesystem::path>& files = sources[Split::train].files;
  Table table({files.data(), 1}, request);
  std::vector<Column> columns = first_rows(table);
  if (spec.target.empty() && !spec.header && spec.columns.empty() &&
      table.files().front().layout.header.empty() && starts_with_names(columns)) {
    request.spec.header = true;
    table = Table({files.data(), 1}, request);
    columns = first_rows(table);
  }

  split_targets(table, spec.target);
  for (const std::string& name : spec.target) static_cast<void>(table.column(name, "--target"));
  if (spec.target.empty()) choose_target(columns, guess);
}

}  // namespace gpurun
