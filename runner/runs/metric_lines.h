#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "runner/runs/json_view.h"

namespace gpurun {

/// The lines of a `metrics.jsonl`, which a user's program may have written: one that is no JSON
/// object is passed over, and Python's `NaN` and `Infinity` read as null. Of each kind of line it
/// keeps the last and at most `most` others, evenly spread, so rare ones survive frequent ones.
[[nodiscard]] std::vector<JsonView> read_metric_lines(const std::filesystem::path& file,
                                                      std::size_t most);

/// "train", unless the line names another.
[[nodiscard]] std::string split_of(const JsonView& line);

}  // namespace gpurun
