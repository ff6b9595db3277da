#pragma once

#include <filesystem>
#include <string>

#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Fills a folder with the files that `from_pretrained` reads, for a model that was fine-tuned. A
/// regression's head then gives the targets in their own units.
void write_huggingface_folder(const StoredModel& model, const std::filesystem::path& folder);

/// An expression that loads that folder.
[[nodiscard]] std::string python_to_load(const StoredModel& model,
                                         const std::filesystem::path& folder);

}  // namespace gpurun
