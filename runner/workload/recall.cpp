#include "runner/workload/recall.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/report/run_footer.h"

namespace gpurun {

int recall(const EarlierRun& run, Console& console) {
  const std::filesystem::path folder = shown(run.folder.path());
  for (const Notice& warning : run.warnings) console.warn(warning);
  if (const std::optional<Diagnosis>& error = run.summary.error) {
    console.complain(*error);
    console.print(
        fmt::format("The run in {} failed like this, and would again. Change the job, or start "
                    "anew with --fresh.\n",
                    escape(folder.string())));
    return exit_code(error->fault);
  }
  if (run.summary.is_command) {
    console.print(fmt::format("The run in {} is finished; there is nothing to do.\n",
                              escape(folder.string())));
    return 0;
  }
  console.print(fmt::format("The run in {} is finished, after {} steps; there is nothing to do.\n",
                            escape(folder.string()), format_count(run.summary.steps)));
  print_result(describe_files(folder));
  return 0;
}

}  // namespace gpurun
