#include "trainer/data/sources/table/format_keys.h"

#include <fmt/core.h>

#include <array>

#include "trainer/data/refuse.h"

namespace gpurun {

void refuse_unused_keys(const DataSpec& spec, const KeyLocations& places,
                        const std::set<TableFormat>& formats) {
  struct Key {
    const char* name;
    bool unused;
    const char* meant_for;
  };
  const bool delimited = formats.contains(TableFormat::delimited);
  const bool workbook = formats.contains(TableFormat::workbook);
  const bool text = delimited || formats.contains(TableFormat::json);
  constexpr const char* kGrids = "delimited text and workbooks";
  const auto keys = std::to_array<Key>({
      {"data.sheet", spec.sheet && !workbook, "workbooks"},
      {"data.delimiter", spec.delimiter && !delimited, "delimited text"},
      {"data.encoding", spec.encoding && !text, "delimited text and JSON"},
      {"data.header", spec.header && !delimited && !workbook, kGrids},
      {"data.skip_rows", spec.skip_rows && !delimited && !workbook, kGrids},
  });
  for (const Key& key : keys) {
    if (!key.unused) continue;
    refuse_key(
        places.of(key.name),
        fmt::format("`{}` is for {}, and the data has no such file", key.name, key.meant_for),
        "remove it");
  }
}

}  // namespace gpurun
