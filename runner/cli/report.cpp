#include "common/core/paths.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/report/page/page.h"
#include "runner/runs/run_status.h"

namespace gpurun {

int report_command(const std::filesystem::path& place) {
  const std::optional<RunStatus> run = find_newest_run(resolve_run_argument(place));
  if (!run) {
    throw Error({Fault::invalid_job, place.string(), "this folder holds no run",
                 "name one, such as runs/NAME/001; `gpurun status` lists them"});
  }
  for (const RunStatus& trial : run->trials) {
    if (path_exists(trial.folder / "summary.json"))
      write_page(std::filesystem::canonical(trial.folder));
  }
  print_result(escape(display_path(write_page(std::filesystem::canonical(run->folder))).string()) +
               "\n");
  return 0;
}

}  // namespace gpurun
