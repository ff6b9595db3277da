#pragma once

#include <filesystem>

#include "trainer/data/dataset.h"
#include "trainer/data/source/sources.h"

namespace gpurun {

/// Write the store for a job whose data is one folder of files for each class.
void prepare_image_folders(const DataRequest& request, const Sources& sources,
                           const std::filesystem::path& store);
void prepare_text_folders(const DataRequest& request, const Sources& sources,
                          const std::filesystem::path& store);

}  // namespace gpurun
