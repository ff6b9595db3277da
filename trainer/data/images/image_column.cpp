#include "trainer/data/images/image_column.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "common/core/paths.h"
#include "trainer/data/images/image_files.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/byte_stream.h"
#include "trainer/data/table/survey/roles.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kSampleRows = 20;

/// The inputs whose first cells are the paths of images. `expected`: the model takes images.
std::vector<std::size_t> columns_of_paths(const Table& table, const Roles& roles, bool expected,
                                          Rules rules) {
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
      if (cell.empty()) continue;
      const bool named = named_as_image(cell) && cell.find("://") == std::string_view::npos;
      const std::string path = named || expected ? candidate.files.path_in(row) : "";
      candidate.other = !named && !(is_there(path) && is_image(path));
      candidate.named = candidate.named || named;
      candidate.found = candidate.found || is_there(path);
    }
    std::erase_if(candidates, [](const Candidate& one) { return one.other; });
  }
  // Beside the names of the files, a column of ids may name them too.
  if (rules != Rules::first && std::ranges::any_of(candidates, &Candidate::named)) {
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
  const Roles roles = assign_roles(table, request);
  const std::optional<ImageSpec>& image = request.spec.image;
  const std::string where = request.places.of("data.image.column");
  if (image && !image->column.empty()) {
    return input_column(table, roles, request.places, "image", image->column);
  }
  const std::vector<std::size_t> columns =
      columns_of_paths(table, roles, image || inherited, request.rules);
  for (const std::size_t column : columns) {
    if (inherited && table.names()[column] == inherited->image_column) return column;
  }
  if (columns.size() == 1) return columns.front();
  if (!image && (!inherited || inherited->image_column.empty())) return std::nullopt;
  refuse_key(where,
             columns.empty() ? "no column of the table holds the paths of image files"
                             : "several columns of the table hold the paths of image files",
             fmt::format("name one of {} in `data.image.column`", excerpts(table.names())));
}

}  // namespace

std::string ListedColumn::path_in(const TableRows& row) {
  if (row[column_].empty()) return "";
  if (!files_ || files_->table().native() != row.file().path.native())
    files_.emplace(row.file().path, rules_);
  return files_->path_of(row[column_]);
}

void find_listed_images(const DataRequest& request, Sources& sources) {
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
  const bool certain = request.spec.image || inherited;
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

}  // namespace gpurun
