#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "common/core/paths.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/prepare/image_writer.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/listed_files.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kSampleRows = 20;

bool lacks_path(std::string_view cell, const ColumnRole& role) {
  return role.missing.has(cell) || cell == "NA";
}

/// Finds the files that a column names, in one pass over the rows of a table of several files.
class ListedColumn {
 public:
  ListedColumn(std::size_t column, PreprocessingRules rules) : column_(column), rules_(rules) {}

  [[nodiscard]] std::size_t column() const { return column_; }
  /// Empty if the cell is.
  [[nodiscard]] std::string path_in(const TableRows& row) {
    if (row[column_].empty()) return "";
    if (!files_ || files_->table().native() != row.file().path.native())
      files_.emplace(row.file().path, rules_);
    return files_->path_of(row[column_]);
  }

 private:
  std::size_t column_;
  PreprocessingRules rules_;
  std::optional<ListedFiles> files_;
};

/// The inputs whose first cells are the paths of images. `expected`: the model takes images.
std::vector<std::size_t> columns_of_paths(const Table& table, const ColumnRoles& roles,
                                          bool expected, const DataRequest& request) {
  const PreprocessingRules rules = request.rules;
  const bool mixes = mixes_inputs(request);
  struct Candidate {
    ListedColumn files;
    bool named = false;
    bool found = false;
    bool other = false;  ///< A cell is no such path.
  };
  std::vector<Candidate> candidates;
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    if (roles.of[i].input && (expected || !roles.of[i].type)) candidates.push_back({{i, rules}});
  }
  // Files that are not there are an error only where there is hardly another use for the table.
  const bool few = candidates.size() <= 2;
  TableRows row(table);
  for (int count = 0; count < kSampleRows && !candidates.empty() && row.next(); ++count) {
    for (Candidate& candidate : candidates) {
      const std::string_view cell = row[candidate.files.column()];
      if (cell.empty() || (mixes && lacks_path(cell, roles.of[candidate.files.column()]))) continue;
      const bool named = named_as_image(cell) && cell.find("://") == std::string_view::npos;
      const std::string path = named || expected ? candidate.files.path_in(row) : "";
      candidate.other = !named && !(path_exists(path) && is_image(path));
      candidate.named = candidate.named || named;
      candidate.found = candidate.found || path_exists(path);
    }
    std::erase_if(candidates, [](const Candidate& one) { return one.other; });
  }
  // Beside the names of the files, a column of ids may name them too.
  if (rules != PreprocessingRules::first && std::ranges::any_of(candidates, &Candidate::named)) {
    std::erase_if(candidates, [](const Candidate& one) { return !one.named; });
  }
  std::vector<std::size_t> columns;
  for (const Candidate& one : candidates) {
    if (one.found || (one.named && (few || expected))) columns.push_back(one.files.column());
  }
  return columns;
}

std::optional<std::size_t> choose_column(const DataRequest& request, const Table& table,
                                         const std::optional<Preprocessing>& inherited) {
  const ColumnRoles roles = assign_roles(table, request);
  const std::optional<ImageSpec>& image = request.spec.image;
  const std::string where = request.places.of("data.image.column");
  std::optional<std::size_t> named;
  if (image && !image->column.empty())
    named = input_column(table, roles, request.places, "image", image->column);
  for (const std::size_t column : roles.inputs()) {
    if (roles.of[column].type != ColumnType::image) continue;
    if (named.value_or(column) != column) {
      refuse_key(request.places.of("data.types"),
                 fmt::format("{} and {} are both to be images, and a model takes one such column",
                             excerpt(table.names()[*named]), excerpt(table.names()[column])),
                 "list one of them in `data.ignore`");
    }
    named = column;
  }
  if (named) return named;
  const bool pretrained = has_pretrained(request, ShapeKind::image);
  std::vector<std::size_t> columns = columns_of_paths(table, roles, image.has_value(), request);
  const auto is_wanted = [&](std::size_t column) {
    return pretrained || table.names()[column] == inherited->image.column;
  };
  // Cells without an image's ending, such as numbers, are looked up only if no others will do.
  if (!image && (pretrained || inherited) && std::ranges::none_of(columns, is_wanted)) {
    columns = columns_of_paths(table, roles, true, request);
  }
  if (pretrained && columns.empty()) {
    refuse_for_pretrained(
        request, "the table has no column of their paths among " + excerpts(table.names()));
  }
  for (const std::size_t column : columns) {
    if (inherited && table.names()[column] == inherited->image.column) return column;
  }
  if (columns.size() == 1) return columns.front();
  const auto exists = [&](std::size_t column) {
    TableRows row(table);
    return row.next() && path_exists(ListedColumn(column, request.rules).path_in(row));
  };
  if (!image && !inherited && !request.pretrained && mixes_inputs(request) &&
      std::ranges::count_if(columns, exists) > 1) {
    refuse_key(request.places.of("data.train"),
               fmt::format("{} and {} both name image files, and a model takes one such column",
                           excerpt(table.names()[columns[0]]), excerpt(table.names()[columns[1]])),
               "list all but one in `data.ignore`");
  }
  if (!image && !pretrained && (!inherited || inherited->image.column.empty())) return std::nullopt;
  refuse_key(where,
             columns.empty() ? "no column of the table holds the paths of image files"
                             : "several columns of the table hold the paths of image files",
             fmt::format("name one of {} in `data.image.column`", excerpts(table.names())));
}

/// Each row that has a target must have a path.
void require_paths(const TrainingTable& train, Split source, std::size_t column) {
  train.table_of(source).require(column, false);
  train.for_each_row(source, [&](const TableRows& row, Split /*split*/) {
    if (!lacks_path(row[column], train.roles.of[column])) return;
    refuse_data(row.where(),
                fmt::format("the row has no path in {}", excerpt(train.table.names()[column])),
                "fill it in, or remove the row");
  });
}

/// Where none is found, the paths start at another folder, and naming each file would not help.
void require_some_file(const Sources& sources) {
  const std::vector<std::string>& paths = sources.examples.front().paths;
  if (paths.empty() || std::ranges::any_of(paths, path_exists)) return;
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
  for (TableRows row(train.table); std::ssize(paths) < train.profile.parsed.rows() && row.next();) {
    if (!train.targets.is_missing(row)) paths.push_back(listed.path_in(row));
  }
  return hash_files(paths, SourceKind::image_folders, train.request);
}

}  // namespace

void find_listed_images(const DataRequest& request, Sources& sources) {
  const bool typed = has_type(request.spec, ColumnType::image);
  if (request.spec.text && typed) {
    refuse_key(request.places.of("data.text"),
               "`data.text` makes a text the only input, and `data.types` has a column of images",
               "remove `data.text`, and give that column the type `text`");
  }
  if (request.spec.text) return;
  std::optional<Preprocessing> inherited;
  if (!request.inherited_preprocessing.empty()) {
    inherited =
        read_preprocessing(request.inherited_preprocessing, request.places.of("model.weights"));
    if (inherited->input.kind != ShapeKind::image && !request.spec.image) return;
  }
  for (const SourceSpec& source : sources.by_split) {
    for (const fs::path& file : source.files) require_regular_file(file);
  }
  const Table train(std::span(sources[Split::train].files).first(1), request);
  const std::optional<std::size_t> column = choose_column(request, train, inherited);
  if (!column) return;
  sources.image_column = train.names()[*column];
  // A column that may go unused need not be in the other splits.
  const bool certain =
      typed || request.spec.image || inherited || has_pretrained(request, ShapeKind::image);
  for (std::size_t i = 0; i < kSplits.size(); ++i) {
    if (!sources.by_split[i].given()) continue;
    try {
      const std::vector<fs::path>& files = sources.by_split[i].files;
      const Table table = i == 0 ? Table(files, request) : Table(files, request.spec, train);
      table.require(*column, false);
      ListedColumn listed(*column, request.rules);
      for (TableRows row(table); row.next();) {
        if (!row[*column].empty()) sources.examples[i].paths.push_back(listed.path_in(row));
      }
    } catch (const Error&) {
      if (certain) throw;
    }
  }
}

bool learns_from_listed_images(const DataRequest& request, const Sources& sources,
                               const std::filesystem::path& scratch_folder) {
  if (sources.image_column.empty()) return false;
  if (request.pretrained) return has_pretrained(request, ShapeKind::image);
  if (request.spec.image || has_type(request.spec, ColumnType::image) ||
      !request.inherited_preprocessing.empty()) {
    return true;
  }
  if (mixes_inputs(request) && std::ranges::any_of(sources.examples.front().paths, path_exists))
    return true;
  const Table table(sources[Split::train].files, request);
  const ColumnRoles roles = assign_roles(table, request);
  std::vector<std::size_t> others = roles.inputs();
  std::erase(others, table.find(sources.image_column));
  const TableProfile profile = profile_table(table, roles, others, request, scratch_folder);
  const bool alone = std::ranges::all_of(profile.columns, [](const ColumnProfile& column) {
    return column.role().target || column.kind() == ColumnKind::identifier ||
           column.kind() == ColumnKind::empty;
  });
  if (alone || request.rules == PreprocessingRules::first ||
      std::ranges::none_of(sources.examples.front().paths, path_exists))
    return alone;
  refuse_key(
      request.places.of("data.train"),
      fmt::format("the column {} names image files, and these layers learn either from those or "
                  "from the other columns",
                  excerpt(sources.image_column)),
      "name that column in `data.image.column` for the images, or in `data.ignore` for the others; "
      "or give it the type `image` in `data.types` for both");
}

void prepare_image_table(const DataRequest& request, const Sources& sources,
                         const std::filesystem::path& store) {
  require_some_file(sources);
  Dataset dataset;
  const auto hashes = [&](const TrainingTable& of) {
    return hash_listed_files(of, sources.image_column);
  };
  using Profiled = TrainingTable::Profiled;
  const bool mixes = mixes_inputs(request) && request.inherited_preprocessing.empty();
  TrainingTable train(request, sources, mixes ? Profiled::beside_images : Profiled::targets,
                      store.parent_path(), dataset, hashes);
  const std::size_t column = *train.table.find(sources.image_column);
  dataset.columns[column].use = "paths of images";
  for (const Split source : kSplits) {
    if (sources[source].given()) require_paths(train, source, column);
  }

  Preprocessing preprocessing =
      fit_images(request, sources.examples.front().paths, sources.image_column, dataset);
  preprocessing.columns = train.table.names();
  preprocessing.dialect = dialect_of(train.profile, request.spec);
  if (mixes) {
    preprocessing.features = choose_further_inputs(train, dataset);
  } else if (preprocessing.features.empty()) {
    train.leave_out_others({column}, "the image is the only input", dataset);
  } else {
    Preprocessing inherited = inherit_columns(train, dataset);
    preprocessing.features = std::move(inherited.features);
    preprocessing.dialect = std::move(inherited.dialect);
  }
  if (!preprocessing.features.empty()) learn_dialect(train, preprocessing.dialect);
  ImageWriter writer(store, preprocessing, train.counts, request.context, dataset);
  for (const Split source : kSplits) {
    if (!sources[source].given()) continue;
    ListedColumn listed(column, request.rules);
    RowEncoder encoder(preprocessing, train.table_of(source), request.places.of("data"));
    train.for_each_row(source, [&](const TableRows& row, Split split) {
      train.targets.encode(row, writer.add(listed.path_in(row), split));
      encoder.encode_features(row, writer.further());
    });
    encoder.warn_of_unfamiliar_values(name_of(source), dataset.warnings);
    train.targets.report_matches(name_of(source), dataset.notices);
  }
  writer.finish(dataset);
}

}  // namespace gpurun
