#pragma once

#include <filesystem>
#include <string>

#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Fills a folder with the files that `from_pretrained` reads, for a model that was fine-tuned.
void write_huggingface_folder(const StoredModel& model, const std::filesystem::path& folder);

/// An expression that loads that folder, or peft's.
[[nodiscard]] std::string python_to_load(const StoredModel& model,
                                         const std::filesystem::path& folder, bool adapters);

}  // namespace gpurun
