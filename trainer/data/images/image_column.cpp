#include "trainer/data/images/image_column.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "trainer/core/paths.h"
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
std::vector<std::size_t> columns_of_paths(const Table& table, const Roles& roles, bool expected) {
  struct Candidate {
    std::size_t column = 0;
    bool named = false;
    bool found = false;
  };
  const Table::File& file = table.files().front();
  std::vector<Candidate> candidates;
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    if (roles.of[i].input && (expected || !roles.of[i].type)) candidates.push_back({i});
  }
  // Files that are not there are an error only where there is hardly another use for the table.
  const bool few = candidates.size() <= 2;
  TableRows row(table);
  for (int count = 0; count < kSampleRows && !candidates.empty() && row.next(); ++count) {
    for (Candidate& candidate : candidates) {
      const std::string_view cell = row[candidate.column];
      if (cell.empty()) continue;
      const bool named = named_as_image(cell) && cell.find("://") == std::string_view::npos;
      if (named || (expected && is_image(listed_path(file.path, cell)))) {
        candidate.named = true;
        candidate.found = candidate.found || is_there(listed_path(file.path, cell));
      } else {
        candidate.column = Table::kAbsent;
      }
    }
    std::erase_if(candidates, [](const Candidate& one) { return one.column == Table::kAbsent; });
  }
  std::vector<std::size_t> columns;
  for (const Candidate& one : candidates) {
    if (one.found || (one.named && (few || expected))) columns.push_back(one.column);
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
  const std::vector<std::size_t> columns = columns_of_paths(table, roles, image || inherited);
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

std::string listed_path(const fs::path& table, std::string_view cell) {
  std::string path = table.parent_path() / cell;
  if (cell.find('\\') != std::string_view::npos && !is_there(path)) {
    std::replace(path.end() - std::ssize(cell), path.end(), '\\', '/');
  }
  return path;
}

std::string listed_path(const TableRows& row, std::size_t column) {
  return row[column].empty() ? "" : listed_path(row.file().path, row[column]);
}

void find_listed_images(const DataRequest& request, Sources& sources) {
  if (request.spec.text) return;
  std::optional<Preprocessing> inherited;
  if (!request.inherited_preprocessing.empty()) {
    inherited =
        read_preprocessing(request.inherited_preprocessing, request.places.of("model.weights"));
    if (inherited->input.kind != InputKind::image && !request.spec.image) return;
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
      for (TableRows row(table); row.next();) {
        if (!row[*column].empty()) sources.examples[i].paths.push_back(listed_path(row, *column));
      }
    } catch (const Error&) {
      if (certain) throw;
    }
  }
}

}  // namespace gpurun
