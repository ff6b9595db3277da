#include "trainer/data/images/image_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "trainer/core/units.h"
#include "trainer/data/images/image_column.h"
#include "trainer/data/images/image_shape.h"
#include "trainer/data/images/image_writer.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/table_targets.h"

namespace gpurun {
namespace {

void describe_columns(const Table& table, const Roles& roles, std::size_t images,
                      Dataset& dataset) {
  const TargetInfo& target = dataset.target;
  std::vector<std::string> others;
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    const Role& role = roles.of[i];
    std::string use = "left out: " + role.left_out;
    if (i == images) {
      use = "paths of images";
    } else if (role.target && target.task == Task::regression) {
      use = "target, number";
    } else if (role.target) {
      use = fmt::format("target, {} class{}", format_count(target.outputs()),
                        target.outputs() == 1 ? "" : "es");
    } else if (role.input) {
      use = "left out: the image is the only input";
      others.push_back(table.names()[i]);
    }
    dataset.columns.push_back({table.names()[i], use});
  }
  if (others.empty()) return;
  dataset.notices.push_back(
      {"columns_left_out",
       fmt::format("left out, since the image is the only input: {}", excerpts(others)), ""});
}

/// The rows of one split that have a target. Each of those must have a path.
std::int64_t count_rows(const Table& table, Split split, std::size_t column,
                        const TableTargets& targets, Dataset& dataset) {
  std::int64_t rows = 0;
  std::int64_t without_target = 0;
  TableRows row(table);
  while (row.next()) {
    const bool missing = targets.is_missing(row);
    ++(missing ? without_target : rows);
    if (missing || !row[column].empty()) continue;
    refuse_data(row.where(),
                fmt::format("the row has no path in {}", excerpt(table.names()[column])),
                "fill it in, or remove the row");
  }
  if (split != Split::train) {  // The survey has told of the training files.
    dataset.notices.insert(dataset.notices.end(), row.notices().begin(), row.notices().end());
    dataset.warnings.insert(dataset.warnings.end(), row.warnings().begin(), row.warnings().end());
  }
  if (rows == 0) {
    refuse_data(table.files().front().path.string(),
                fmt::format("no row of `data.{}` has a target", name_of(split)),
                "rows without targets cannot be scored: train without this file, then give it to "
                "`gpurun predict`");
  }
  if (without_target > 0) {
    dataset.notices.push_back({"rows_without_target",
                               fmt::format("left out {} of `data.{}` without a target",
                                           counted(without_target, "row"), name_of(split)),
                               ""});
  }
  return rows;
}

/// Where none is found, the paths start at another folder, and naming each file would not help.
void require_some_file(const Sources& sources) {
  const std::vector<std::string>& paths = sources.examples.front().paths;
  const auto exists = [](const std::string& path) {
    std::error_code error;
    return std::filesystem::exists(path, error);
  };
  if (paths.empty() || std::ranges::any_of(paths, exists)) return;
  refuse_data(sources[Split::train].files.front().string(),
              fmt::format("none of the files in the column {} exists, such as {}",
                          excerpt(sources.image_column), paths.front()),
              "paths start at the table's folder: move the table there, or complete the paths");
}

}  // namespace

bool learns_from_listed_images(const DataRequest& request, const Sources& sources,
                               const std::filesystem::path& scratch_folder) {
  if (sources.image_column.empty()) return false;
  if (request.spec.image || !request.inherited_preprocessing.empty()) return true;
  const Table table(sources[Split::train].files, request);
  const Roles roles = assign_roles(table, request);
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    if (roles.of[i].input && table.names()[i] != sources.image_column) others.push_back(i);
  }
  const Survey survey = survey_table(table, roles, others, request, scratch_folder);
  return std::ranges::all_of(survey.columns, [](const ColumnSurvey& column) {
    return column.role().target || column.kind() == ColumnKind::identifier ||
           column.kind() == ColumnKind::empty;
  });
}

void prepare_image_table(const DataRequest& request, const Sources& sources,
                         const std::filesystem::path& store) {
  Dataset dataset;
  const Table table(sources[Split::train].files, request);
  const Roles roles = assign_roles(table, request);
  const std::size_t column = *table.find(sources.image_column);
  table.report_layout(dataset.notices);
  require_some_file(sources);

  const Survey survey = survey_table(table, roles, {}, request, store.parent_path());
  dataset.notices.insert(dataset.notices.end(), survey.notices.begin(), survey.notices.end());
  dataset.warnings = survey.warnings;
  TableTargets targets(survey, request);
  targets.report_merges(dataset.notices);
  const std::int64_t rows = survey.codes.rows();
  const Holdout holdout =
      choose_holdout(request, {rows, targets.row_classes(), survey.split_keys}, dataset.notices);
  targets.fit(holdout);
  dataset.target = targets.info();
  describe_columns(table, roles, column, dataset);

  std::map<Split, Table> tables = {{Split::train, table}};
  for (const Split split : {Split::validation, Split::test}) {
    if (!sources[split].given()) continue;
    const Table& scored =
        tables.try_emplace(split, sources[split].files, request.spec, table).first->second;
    for (const std::size_t target : roles.targets) scored.require(target, true);
    scored.report_layout(dataset.notices);
  }
  RowCounts counts = {-holdout.count, holdout.count, 0};
  for (const auto& [split, source] : tables) {
    source.require(column, false);
    counts[static_cast<std::size_t>(split)] += count_rows(source, split, column, targets, dataset);
  }
  Preprocessing listing{.columns = table.names(),
                        .dialect = dialect_of(survey, request.spec),
                        .image_column = sources.image_column};
  settle_image_input(request, sources.examples.front().paths, std::move(listing), dataset);

  ImageWriter writer(store, dataset, counts, request.context);
  for (const auto& [split, source] : tables) {
    const bool training = split == Split::train;
    std::int64_t index = 0;
    for (TableRows row(source); (!training || index < rows) && row.next();) {
      if (targets.is_missing(row)) continue;
      const Split goal = training ? holdout.split_of(index++) : split;
      targets.encode(row, writer.add(listed_path(row, column), goal));
    }
    targets.report_matches(name_of(split), dataset.notices);
  }
  writer.finish(dataset);
}

void warn_about_unused_images(const Sources& sources, Dataset& dataset) {
  if (sources.image_column.empty() || dataset.input.kind == InputKind::image) return;
  dataset.warnings.push_back(
      {"images_unused",
       fmt::format("the column {} holds the paths of images, which the model does not see",
                   excerpt(sources.image_column)),
       "name it in `data.image.column` to learn from them, or in `data.ignore`"});
}

}  // namespace gpurun
