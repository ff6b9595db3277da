#pragma once

#include <string>
#include <vector>

#include "common/spec/data_spec.h"
#include "common/spec/model_spec.h"

// `--set data.KEY=VALUE` for commands that have no job file.
namespace gpurun {

/// The `data` section that these make. `train` is for the caller to fill in.
[[nodiscard]] DataSpec read_data_overrides(const std::vector<std::string>& sets);
/// Likewise the `model` section, whose settings it takes out of `sets`.
[[nodiscard]] ModelSpec take_model_overrides(std::vector<std::string>& sets);
/// The `data` section, but only the keys that say how a table is written are allowed.
[[nodiscard]] DataSpec read_dialect(const std::vector<std::string>& sets);

}  // namespace gpurun
