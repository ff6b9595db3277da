#include "trainer/data/sources/json/json_table.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/json/epoch_dates.h"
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
    layout.header.emplace_back(trim(key.path));
    layout.keys.push_back({.path = key.path, .epoch = epoch_of(key)});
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
