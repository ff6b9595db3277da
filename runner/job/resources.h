#pragma once

#include "common/schema/type.h"
#include "runner/job/job.h"

namespace gpurun {

[[nodiscard]] schema::Type<ResourcesSpec> resources_section();

}  // namespace gpurun
