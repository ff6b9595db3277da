#include "runner/predict/output_format.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"

namespace gpurun {

PredictionStyle::Format output_format(const std::string& stated,
                                      const std::filesystem::path& output) {
  using Format = PredictionStyle::Format;
  constexpr auto kEndings =
      std::to_array<std::pair<std::string_view, Format>>({{"", Format::csv},
                                                          {".csv", Format::csv},
                                                          {".txt", Format::csv},
                                                          {".tsv", Format::tsv},
                                                          {".tab", Format::tsv},
                                                          {".jsonl", Format::jsonl},
                                                          {".ndjson", Format::jsonl},
                                                          {".json", Format::json}});
  constexpr auto kBinary = std::to_array<std::string_view>(
      {".gz", ".zip", ".zst", ".bz2", ".xz", ".xls", ".xlsx", ".ods", ".parquet", ".feather",
       ".arrow", ".npy", ".npz", ".pkl", ".h5", ".safetensors"});
  const std::string ending = folded(output.extension().native());
  const bool binary = std::ranges::count(kBinary, ending) > 0;
  for (const auto& [known, format] : kEndings) {
    if (!binary && known == (stated.empty() ? ending : "." + stated)) return format;
  }
  refuse_key(output.string(),
             "predictions are written as plain CSV, TSV, JSON or JSON Lines, and this name ends as "
             "none of them",
             binary
                 ? "end the name in .csv, .tsv, .json or .jsonl; to pack them, pipe them into gzip"
                 : "end the name in .csv, .tsv, .json or .jsonl, or choose one with --format");
}

}  // namespace gpurun
