#include "runner/report/page/page.h"

#include <algorithm>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "common/schema/parse.h"
#include "runner/devices/system_file.h"
#include "runner/job/run_folder.h"
#include "runner/report/page/document.h"
#include "runner/report/page/sections.h"
#include "runner/runs/json_view.h"
#include "runner/runs/metric_lines.h"
#include "runner/runs/stored_summary.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace page;

constexpr std::chrono::seconds kPageEvery{5};
constexpr std::chrono::minutes kRarest{2};
/// A long `metrics.jsonl` makes the page rarer, so that it takes no more than this part of the
/// time.
constexpr int kTimeShare = 100;
constexpr std::size_t kMostLines = 1000;

std::string name_of(const fs::path& folder) {
  std::string name = folder.filename();
  try {
    const schema::Node job = schema::parse(read_file_or_empty(folder / "job.yaml"), {});
    if (const schema::Node* given = job.find("name")) name = given->text;
  } catch (const Error&) {
    return name;
  }
  return is_sweep_folder(folder.parent_path()) ? name + ", " + folder.filename().string() : name;
}

std::string status_now(const fs::path& folder, const std::string& stored) {
  return is_under_way(stored) && !RunFolder::is_live(folder) ? "interrupted" : stored;
}

Page run_page(const fs::path& folder) {
  const fs::path file = folder / "summary.json";
  RunFiles run{.folder = folder,
               .summary = JsonView::parse(read_file_or_empty(file)),
               .metrics = read_metric_lines(folder / "metrics.jsonl", kMostLines)};
  if (run.summary["format"].count() != 1) {
    throw Error(
        {Fault::invalid_job, file.string(),
         path_exists(file) ? "this file is damaged, or of a newer gpurun" : "the run has not begun",
         "run the job, which writes it"});
  }
  run.status = status_now(folder, run.summary["status"].text());
  return {.folder = folder,
          .name = name_of(folder),
          .status = run.status,
          .overview = overview_of(run),
          .sections =
              curves_of(run) + predictions_of(run) + merit_of(run) + devices_of(run) + time_of(run),
          .events = events_in(run.summary)};
}

}  // namespace

fs::path write_page(const fs::path& folder) {
  Page page = is_sweep_folder(folder) ? sweep_page(folder) : run_page(folder);
  page.status = status_now(folder, page.status);
  write_atomically(folder / "report.html", document_of(page));
  return folder / "report.html";
}

void PageWriter::tick(const fs::path& folder) {
  const Clock::time_point start = Clock::now();
  if (start < due_) return;
  due_ = start + kPageEvery;
  write_page(folder);
  due_ = std::max(due_,
                  start + std::min<Clock::duration>(kTimeShare * (Clock::now() - start), kRarest));
}

}  // namespace gpurun
