#pragma once

#include <string>
#include <vector>

#include "common/schema/type.h"
#include "runner/job/job.h"

namespace gpurun {

/// The value of `command`: a line or a list.
[[nodiscard]] schema::Type<std::vector<std::string>> command_type();

/// The value of `recovery.signal`.
[[nodiscard]] schema::Type<int> signal_type();

/// Fills in the defaults of a `command`, and refuses the keys that the job cannot honour.
void complete_command(Job& job, schema::Reader& reader);

}  // namespace gpurun
