#include "trainer/data/table/survey.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "trainer/core/units.h"
#include "trainer/data/classes.h"
#include "trainer/data/refuse.h"
#include "trainer/data/split.h"

namespace gpurun {
namespace {

/// For the spellings of all columns together.
constexpr std::size_t kWordsBytes = 64U << 20U;
constexpr std::size_t kColumnWordsBytes = 16U << 20U;
/// Nearly every column of words shows itself within these rows, when starting over is cheap.
constexpr std::int64_t kTrialRows = 1000;
constexpr std::size_t kIdentifierSample = 2000;

double split_key_of(const TableRows& row, std::size_t column, const ValidationSpec& validation) {
  const std::string_view cell = row[column];
  if (validation.by == ValidationSpec::By::group) {
    const auto number = parse_number(cell);
    return number ? *number : static_cast<double>(XXH3_64bits(cell.data(), cell.size()) >> 11U);
  }
  if (const auto number = parse_number(cell)) return *number;
  if (const auto time = iso_time_order(cell)) return *time;
  refuse_data(row.where(),
              fmt::format("the rows cannot be ordered by {}, which is {} here",
                          excerpt(validation.column), excerpt(cell)),
              "use numbers or dates such as 2024-01-31; or sort the file, and remove "
              "`data.validation.column`");
}

/// Starts over, taking for words the columns that have shown any.
void restart(Survey& survey, const Table& train, const DataSpec& spec) {
  std::size_t of_words = 1;
  for (ColumnSurvey& column : survey.columns) {
    const bool as_words = column.as_words() || column.mistaken();
    column = ColumnSurvey(column.column(), column.name(), column.role(), as_words);
    if (as_words) ++of_words;
  }
  for (ColumnSurvey& column : survey.columns) {
    if (column.role().target) {
      column.set_limits(kColumnWordsBytes,
                        spec.task == Task::classification ? kMostClasses : kMostAutoClasses);
    } else {
      const bool suspect =
          train.is_unnamed(column.column()) || is_named_as_identifier(column.name());
      column.set_limits(std::min(kWordsBytes / of_words, kColumnWordsBytes),
                        suspect ? kIdentifierSample : 0);
    }
  }
  survey.codes.clear();
  survey.split_keys.clear();
  survey.rows_without_target = 0;
}

/// False if a column was mistaken for numbers.
bool read_rows(Survey& survey, const Table& train, const Roles& roles, const DataSpec& spec) {
  const auto settled = [&] {
    return std::ranges::none_of(survey.columns,
                                [](const ColumnSurvey& column) { return column.mistaken(); });
  };
  std::vector<double> codes(survey.columns.size());
  const std::size_t targets = roles.targets.size();
  TableRows row(train);
  for (std::int64_t count = 0; row.next(); ++count) {
    if (count == kTrialRows && !settled()) return false;
    if (count == kMostRows) {
      refuse_data(row.where(), fmt::format("there are more than {} rows", format_count(kMostRows)),
                  "train on a part of them");
    }
    bool complete = true;
    for (std::size_t i = 0; i < targets; ++i) {
      codes[i] = survey.columns[i].add(row);
      complete = complete && !std::isnan(codes[i]);
    }
    if (!complete) {
      ++survey.rows_without_target;
      continue;
    }
    for (std::size_t i = targets; i < codes.size(); ++i) codes[i] = survey.columns[i].add(row);
    survey.codes.append(codes);
    if (roles.split_key) {
      survey.split_keys.push_back(split_key_of(row, *roles.split_key, spec.validation));
    }
  }
  survey.warnings = row.warnings();
  return settled();
}

}  // namespace

Survey survey_table(const Table& train, const Roles& roles, std::span<const std::size_t> inputs,
                    const DataRequest& request, const std::filesystem::path& scratch_folder) {
  Survey survey{.codes = Spill(scratch_folder, roles.targets.size() + inputs.size())};
  for (const auto columns : {std::span(roles.targets), inputs}) {
    for (const std::size_t column : columns) {
      const Role& role = roles.of[column];
      train.require(column, role.target);
      survey.columns.emplace_back(column, train.names()[column], role,
                                  role.type == ColumnType::category);
    }
  }
  if (roles.split_key) train.require(*roles.split_key, false);
  do {
    restart(survey, train, request.spec);
  } while (!read_rows(survey, train, roles, request.spec));

  if (survey.codes.rows() == 0) {
    const bool any = survey.rows_without_target > 0;
    refuse_data(train.files().front().path.string(),
                any ? fmt::format("no row has a value for {}", excerpts(request.spec.target))
                    : "the table has a header and no rows",
                any ? "check `data.target` and `data.missing`"
                    : "add rows; if the first line is one, set `data.header: false`");
  }
  for (const ColumnSurvey& column : survey.columns) {
    if (!column.may_group_thousands() || column.role().insisted) continue;
    survey.warnings.push_back(
        {"ambiguous_point",
         fmt::format("the column {} mixes numbers like 950 and 12.500, and its points are read as "
                     "decimal points",
                     excerpt(column.name())),
         "if they separate thousands, save the numbers without them; `data.types` confirms them"});
  }
  return survey;
}

}  // namespace gpurun
