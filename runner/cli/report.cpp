#include "runner/cli/results.h"
#include "runner/report/page/page.h"
#include "runner/report/text.h"
#include "runner/runs/run_status.h"

namespace gpurun {

int report_command(const std::filesystem::path& place) {
  const std::optional<RunStatus> run = find_newest_run(place_meant_by(place));
  if (!run) {
    throw Error(Diagnosis{Fault::invalid_job, place.string(), "this folder holds no run",
                          "name one, such as runs/NAME/001; `gpurun status` lists them"});
  }
  std::error_code ignored;
  for (const RunStatus& trial : run->trials) {
    if (std::filesystem::exists(trial.folder / "summary.json", ignored))
      write_page(std::filesystem::canonical(trial.folder));
  }
  print_result(harmless(shown(write_page(std::filesystem::canonical(run->folder))).string()) +
               "\n");
  return 0;
}

}  // namespace gpurun
