#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/schema/type.h"
#include "runner/job/job.h"

// The declarations of the job's own keys. Those of an experiment are in common/spec.
namespace gpurun {

[[nodiscard]] schema::Type<ResourcesSpec> resources_section();
[[nodiscard]] schema::Type<CheckpointSpec> checkpoint_section();
[[nodiscard]] schema::Type<RecoverySpec> recovery_section();

/// The value of `command` or `notify`: a line or a list.
[[nodiscard]] schema::Type<std::vector<std::string>> command_type();
/// Fills in the defaults of a `command`, and refuses the keys that the job cannot honour.
void complete_command(Job& job, schema::Reader& reader);

}  // namespace gpurun
