#pragma once

#include <filesystem>

#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Fills a folder with what `PeftModel.from_pretrained` reads: a LoRA run's adapters, and the other
/// modules that it has trained.
void write_peft_folder(const StoredModel& model, const std::filesystem::path& folder);

}  // namespace gpurun
