#include "trainer/data/images/image_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "trainer/core/paths.h"
#include "trainer/data/images/image_column.h"
#include "trainer/data/images/image_shape.h"
#include "trainer/data/images/image_writer.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/training_table.h"

namespace gpurun {
namespace {

/// Each row that has a target must have a path.
void require_paths(const TrainingTable& train, Split source, std::size_t column) {
  train.table_of(source).require(column, false);
  train.for_each_row(source, [&](const TableRows& row, Split /*split*/) {
    if (!row[column].empty()) return;
    refuse_data(row.where(),
                fmt::format("the row has no path in {}", excerpt(train.table.names()[column])),
                "fill it in, or remove the row");
  });
}

/// Where none is found, the paths start at another folder, and naming each file would not help.
void require_some_file(const Sources& sources) {
  const std::vector<std::string>& paths = sources.examples.front().paths;
  if (paths.empty() || std::ranges::any_of(paths, is_there)) return;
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
  std::vector<std::size_t> others = roles.inputs();
  std::erase(others, table.find(sources.image_column));
  const Survey survey = survey_table(table, roles, others, request, scratch_folder);
  return std::ranges::all_of(survey.columns, [](const ColumnSurvey& column) {
    return column.role().target || column.kind() == ColumnKind::identifier ||
           column.kind() == ColumnKind::empty;
  });
}

void prepare_image_table(const DataRequest& request, const Sources& sources,
                         const std::filesystem::path& store) {
  require_some_file(sources);
  Dataset dataset;
  TrainingTable train(request, sources, TrainingTable::Surveyed::targets, store.parent_path(),
                      dataset);
  const std::size_t column = *train.table.find(sources.image_column);
  train.leave_out_others({column}, "the image is the only input", dataset);
  dataset.columns[column].use = "paths of images";
  for (const Split source : kSplits) {
    if (sources[source].given()) require_paths(train, source, column);
  }

  Preprocessing listing{.columns = train.table.names(),
                        .dialect = dialect_of(train.survey, request.spec),
                        .image_column = sources.image_column};
  settle_image_input(request, sources.examples.front().paths, std::move(listing), dataset);
  ImageWriter writer(store, dataset, train.counts, request.context);
  for (const Split source : kSplits) {
    if (!sources[source].given()) continue;
    train.for_each_row(source, [&](const TableRows& row, Split split) {
      train.targets.encode(row, writer.add(listed_path(row, column), split));
    });
    train.targets.report_matches(name_of(source), dataset.notices);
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
