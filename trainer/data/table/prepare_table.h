#pragma once

#include <filesystem>

#include "trainer/data/dataset.h"
#include "trainer/data/source/sources.h"

namespace gpurun {

/// Writes the store of a job whose sources are delimited tables.
void prepare_table(const DataRequest& request, const Sources& sources,
                   const std::filesystem::path& store);

}  // namespace gpurun
