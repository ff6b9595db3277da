#pragma once

#include "common/schema/type.h"
#include "runner/job/job.h"

namespace gpurun {

[[nodiscard]] schema::Type<CheckpointSpec> checkpoint_section();

}  // namespace gpurun
