#include "trainer/data/table_keys.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "trainer/data/refuse.h"

namespace gpurun {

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
      {"data.columns", !spec.columns.empty()},
      {"data.features", !spec.features.empty()},
      {"data.ignore", !spec.ignore.empty()},
      {"data.types", !spec.types.empty()},
      {"data.missing", !spec.missing.empty() || !spec.missing_by_column.empty()},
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

}  // namespace gpurun
