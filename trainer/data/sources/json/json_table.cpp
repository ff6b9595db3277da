#include "trainer/data/sources/json/json_table.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/json/json_rows.h"
#include "trainer/data/sources/json/key_survey.h"
#include "trainer/data/sources/json/object_reader.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

/// One command opens a table several times, so the survey of the last large file is kept.
KeySurvey survey_of(const std::filesystem::path& file, const std::string& encoding) {
  constexpr std::int64_t kLargeBytes = 1U << 20U;
  JsonRows rows(file, encoding);
  if (rows.size() == 0) return survey_keys(rows, kPipeSampleBytes);
  struct stat status {};
  if (rows.size() < kLargeBytes || ::stat(file.c_str(), &status) != 0) return survey_keys(rows);
  thread_local std::pair<std::string, KeySurvey> last;
  std::string identity = fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, rows.size(),
                                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec, encoding);
  if (last.first != identity) last = {std::move(identity), survey_keys(rows)};
  return last.second;
}

/// Whether the numbers are dates, as pandas and JavaScript write them: milliseconds since 1970.
bool holds_milliseconds(const SurveyedKey& key) {
  if (key.wholes == 0 || key.wholes != key.values) return false;
  // Beyond what Unix seconds reach, and within the years 1700 to 2240.
  const auto within = [&](double first, double last) {
    return static_cast<double>(key.least) >= first && static_cast<double>(key.most) <= last;
  };
  if (key.of_days && !within(-1e10, 1e10) && within(-8.5e12, 8.5e12)) return true;
  const std::string name = loose_heading(key.path);
  const bool named = std::ranges::any_of(std::array{"_at", "time", "modified"},
                                         [&](const char* end) { return name.ends_with(end); });
  // From 1985 to 2060.
  return (key.of_seconds || named) && within(4.7e11, 2.85e12);
}

/// Whether the job has another use for the column than as dates.
bool is_no_date(const std::string& name, const DataSpec& spec) {
  const auto is_it = [&](const std::string& other) {
    return loose_heading(other) == loose_heading(name);
  };
  return std::ranges::any_of(spec.target, is_it) ||
         std::ranges::any_of(spec.types, [&](const auto& entry) {
           return entry.second != ColumnType::date && is_it(entry.first);
         });
}

}  // namespace

TableLayout json_layout(const std::filesystem::path& file, const DataSpec& spec) {
  TableLayout layout{
      .format = TableFormat::json, .delimiter = '\0', .encoding = spec.encoding.value_or("")};
  const KeySurvey survey = survey_of(file, layout.encoding);
  if (survey.keys.empty()) {
    refuse_data(name_of_input(file), survey.rows == 0 ? "the file has no rows" : "no row has a key",
                kJsonForms);
  }
  if (survey.rows == 1 && survey.holds_rows && unpacked_ending(file) == ".json") {
    refuse_data(name_of_input(file), "this is one object, with the rows or columns inside it",
                kJsonForms);
  }
  for (const SurveyedKey& key : survey.keys) {
    const std::string& name = layout.header.emplace_back(trim(key.path));
    ColumnKey& column = layout.keys.emplace_back(ColumnKey{key.path});
    if (holds_milliseconds(key) && !is_no_date(name, spec))
      column.numbers = ColumnKey::Numbers::milliseconds;
  }
  layout.columns = layout.header.size();
  return layout;
}

std::unique_ptr<RowReader> open_json_rows(const std::filesystem::path& file,
                                          const TableLayout& layout) {
  return std::make_unique<ObjectReader>(std::make_unique<JsonRows>(file, layout.encoding),
                                        layout.keys);
}

}  // namespace gpurun
