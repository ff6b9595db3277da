#pragma once

#include <set>

#include "trainer/data/dataset.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {

/// Refuses the keys of `data` that none of these formats has a use for.
void refuse_unused_keys(const DataSpec& spec, const KeyLocations& places,
                        const std::set<TableFormat>& formats);

}  // namespace gpurun
