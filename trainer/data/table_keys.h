#pragma once

#include "trainer/data/source/sources.h"

namespace gpurun {

/// Refuses the keys of `data` that would have no effect on arrays or class folders.
void refuse_table_keys(const DataRequest& request, SourceKind kind);

}  // namespace gpurun
