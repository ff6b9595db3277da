#include "trainer/data/prepare/prepare.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/table/format_keys.h"

namespace gpurun {
namespace {

/// Refuses the keys of `data` that would have no effect on arrays or class folders.
void refuse_table_keys(const DataRequest& request, SourceKind kind) {
  const DataSpec& spec = request.spec;
  const bool texts = kind == SourceKind::text_folders;
  if (spec.image && kind == SourceKind::arrays) {
    refuse_key(request.places.of("data.image"),
               "`data.image` is for image files, and arrays are used in the size that they have",
               "remove it");
  }
  const auto keys = std::to_array<std::pair<const char*, bool>>({
      {"data.target", !spec.target.empty()},
      {"data.task", spec.task == Task::multilabel},
      {"data.columns", !spec.columns.empty()},
      {"data.features", !spec.features.empty()},
      {"data.ignore", !spec.ignore.empty()},
      {"data.types", !spec.types.empty()},
      {"data.missing", !spec.missing.empty() || !spec.missing_by_column.empty()},
      {"data.sheet", spec.sheet.has_value()},
      {"data.delimiter", spec.delimiter.has_value()},
      {"data.decimal", spec.decimal.has_value()},
      {"data.encoding", spec.encoding && !texts},
      {"data.date_order", spec.date_order.has_value()},
      {"data.header", spec.header.has_value()},
      {"data.skip_rows", spec.skip_rows.has_value()},
      {"data.text", spec.text && !texts},
      {"data.text.column", spec.text && !spec.text->column.empty()},
      {"data.image.column", spec.image && !spec.image->column.empty()},
      {"data.validation.column", !spec.validation.column.empty()},
      {"data.validation.by", spec.validation.by == ValidationSpec::By::group},
  });
  const char* folders = texts ? "folders of texts" : "folders of images";
  for (const auto& [key, given] : keys) {
    if (!given) continue;
    refuse_key(request.places.of(key),
               fmt::format("this `{}` is for tables, and the data is {}", key,
                           kind == SourceKind::arrays ? "arrays" : folders),
               "remove it");
  }
}

std::set<TableFormat> formats_of(const Sources& sources) {
  std::set<TableFormat> formats;
  for (const SourceSpec& source : sources.by_split) {
    for (const std::filesystem::path& file : source.files) {
      require_regular_file(file);
      formats.insert(table_format_of(file));
    }
  }
  return formats;
}

}  // namespace

bool has_type(const DataSpec& spec, ColumnType type) {
  return std::ranges::any_of(spec.types, [&](const auto& entry) { return entry.second == type; });
}

bool mixes_inputs(const DataRequest& request) {
  const DataSpec& spec = request.spec;
  if (has_type(spec, ColumnType::text) || has_type(spec, ColumnType::image)) return true;
  const bool names_one =
      (spec.text && !spec.text->column.empty()) || (spec.image && !spec.image->column.empty());
  return !names_one && request.mixes_by_default();
}

bool takes_text_as_bag(const DataRequest& request) {
  const TextSpec spec = request.spec.text.value_or(TextSpec{});
  return request.mixes_by_default() && spec == TextSpec{.column = spec.column};
}

void write_store(const DataRequest& request, const Sources& sources,
                 const std::filesystem::path& store) {
  if (sources.kind != SourceKind::tables && sources.kind != SourceKind::language)
    refuse_table_keys(request, sources.kind);
  if (sources.kind == SourceKind::tables)
    refuse_unused_keys(request.spec, request.places, formats_of(sources));
  if (sources.kind == SourceKind::language) {
    prepare_language(request, sources, store);
  } else if (sources.kind == SourceKind::arrays) {
    prepare_arrays(request, sources, store);
  } else if (sources.kind == SourceKind::image_folders) {
    prepare_image_folders(request, sources, store);
  } else if (sources.kind == SourceKind::text_folders) {
    prepare_text_folders(request, sources, store);
  } else if (has_pretrained(request, ShapeKind::tokens) &&
             (!request.spec.text || request.spec.text->column.empty())) {
    // From here on it is the resolved job, so the two give the same rows.
    DataRequest named = request;
    named.spec.text = request.spec.text.value_or(TextSpec{});
    const std::vector<std::string> columns = find_text_columns(request, sources);
    named.spec.text->column = columns.front();
    if (columns.size() > 1) named.spec.text->second_column = columns.back();
    if (mixes_inputs(request)) named.spec.types.emplace(columns.front(), ColumnType::text);
    prepare_table(named, sources, store);
  } else if (learns_from_listed_images(request, sources, store.parent_path())) {
    prepare_image_table(request, sources, store);
  } else {
    prepare_table(request, sources, store);
  }
}

StoreWriter begin_store(const std::filesystem::path& store, const Preprocessing& preprocessing,
                        const RowCounts& rows, Dataset& dataset, std::int64_t longest) {
  dataset.input = preprocessing.input;
  dataset.preprocessing = write_preprocessing(preprocessing);
  RecordFormat format = preprocessing.format();
  if (format.encoding == Encoding::packed) {
    format.values = format.width = (preprocessing.language ? 2 : 1) + longest;
  }
  format.targets = dataset.target.stored_values();
  return {store, format, rows};
}

}  // namespace gpurun
