#pragma once

#include "runner/cli/commands.h"

namespace gpurun {

struct DoctorArguments {
  JobArguments job;  ///< Its file is empty for none.
  bool json = false;
};

/// Returns the exit code, or throws an Error.
[[nodiscard]] int doctor_command(const DoctorArguments& arguments);

}  // namespace gpurun
