#pragma once

#include <string>
#include <vector>

#include "runner/launch/process_spec.h"

// `srun gpurun JOB` and `mpirun -n 4 gpurun JOB` start several copies of gpurun, which starts its
// own workers. So the first copy supervises, and the others step aside.
namespace gpurun {

/// What this process makes of a launcher around it. Without one, all is empty.
struct OuterLauncher {
  bool steps_aside = false;
  std::string message;            ///< Whole lines.
  std::vector<std::string> shed;  ///< The variables of the launch, which would mislead our own.
  /// If the launcher has bound this process to a core: a variable that the launcher itself lacks.
  std::string bound_with;
};

[[nodiscard]] OuterLauncher find_outer_launcher(const EnvironmentMap& environment);

/// Sheds the launcher's variables and binding. Call it before any thread is started.
void leave_launcher(const OuterLauncher& outer);

}  // namespace gpurun
