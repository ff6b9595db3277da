#pragma once

#include <filesystem>

#include "runner/report/console.h"

namespace gpurun {

/// The weights file that MODEL means: a file itself; a run folder; the newest run in runs/NAME or
/// of the job NAME; or for `latest` the newest under runs/. It warns of an unfinished run, and
/// refuses one that has no weights yet.
[[nodiscard]] std::filesystem::path find_weights(const std::filesystem::path& model,
                                                 Console& console);

}  // namespace gpurun
