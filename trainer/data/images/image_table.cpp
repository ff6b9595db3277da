#include "trainer/data/images/image_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/core/paths.h"
#include "trainer/data/folders/file_hashes.h"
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
              "paths start at the table's folder or up to two levels below: move the table there, "
              "or complete the paths");
}

std::vector<std::uint64_t> hash_listed_files(const TrainingTable& train, const std::string& name) {
  ListedColumn listed(*train.table.find(name), train.request.rules);
  train.table.require(listed.column(), false);
  std::vector<std::string> paths;
  for (TableRows row(train.table); std::ssize(paths) < train.survey.codes.rows() && row.next();) {
    if (!train.targets.is_missing(row)) paths.push_back(listed.path_in(row));
  }
  return hash_files(paths, SourceKind::image_folders, train.request);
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
  const bool alone = std::ranges::all_of(survey.columns, [](const ColumnSurvey& column) {
    return column.role().target || column.kind() == ColumnKind::identifier ||
           column.kind() == ColumnKind::empty;
  });
  if (alone || request.rules == Rules::first ||
      std::ranges::none_of(sources.examples.front().paths, is_there))
    return alone;
  refuse_key(
      request.places.of("data.train"),
      fmt::format("the column {} names image files, and a model learns either from those or from "
                  "the other columns",
                  excerpt(sources.image_column)),
      "name that column in `data.image.column` for the images, or in `data.ignore` for the others");
}

void prepare_image_table(const DataRequest& request, const Sources& sources,
                         const std::filesystem::path& store) {
  require_some_file(sources);
  Dataset dataset;
  const auto hashes = [&](const TrainingTable& of) {
    return hash_listed_files(of, sources.image_column);
  };
  TrainingTable train(request, sources, TrainingTable::Surveyed::targets, store.parent_path(),
                      dataset, hashes);
  const std::size_t column = *train.table.find(sources.image_column);
  train.leave_out_others({column}, "the image is the only input", dataset);
  dataset.columns[column].use = "paths of images";
  for (const Split source : kSplits) {
    if (sources[source].given()) require_paths(train, source, column);
  }

  Preprocessing listing{.columns = train.table.names(),
                        .dialect = dialect_of(train.survey, request.spec),
                        .image_column = sources.image_column};
  const ImageTones tones =
      settle_image_input(request, sources.examples.front().paths, std::move(listing), dataset);
  ImageWriter writer(store, dataset, tones, train.counts, request.context);
  for (const Split source : kSplits) {
    if (!sources[source].given()) continue;
    ListedColumn listed(column, request.rules);
    train.for_each_row(source, [&](const TableRows& row, Split split) {
      train.targets.encode(row, writer.add(listed.path_in(row), split));
    });
    train.targets.report_matches(name_of(source), dataset.notices);
  }
  writer.finish(dataset);
}

}  // namespace gpurun
