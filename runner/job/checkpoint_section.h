#pragma once

#include "runner/job/job.h"
#include "trainer/spec/schema/type.h"

namespace gpurun {

[[nodiscard]] schema::Type<CheckpointSpec> checkpoint_section();

}  // namespace gpurun
