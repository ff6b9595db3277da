#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/report/page/sections.h"

namespace gpurun::page {
namespace {

Html two_lines(std::string_view name, std::string_view place) {
  return html("<span class='two'><strong>{}</strong><small>{}</small></span>", name, place);
}

std::string place_of(const JsonView& worker) {
  if (worker["gpu"].given()) return fmt::format("GPU {}", worker["gpu"]["index"].count());
  const std::int64_t threads = worker["threads"].count();
  return worker["device"].text() == "gpu" ? "GPU" : "CPU, " + pluralize(threads, "thread");
}

Html worker_name(const JsonView& worker) {
  return two_lines(worker["name"].text(), fmt::format("Rank {} · {} · {}", worker["rank"].count(),
                                                      worker["host"].text(), place_of(worker)));
}

Html use_of(const JsonView& gpu) {
  const std::optional<double> use = gpu["use"].number();
  return use ? meter(*use / 100, fmt::format("{:.0f}%", *use)) : "–";
}

Html memory_on(const JsonView& gpu, std::int64_t used) {
  const std::int64_t total = gpu["total_bytes"].count();
  if (used <= 0 || total <= 0) return "–";
  return meter(static_cast<double>(used) / static_cast<double>(total),
               format_bytes(used) + " of " + format_bytes(total));
}

/// On a GPU, of what it has; on the CPU, of what was planned.
Html memory_of(const JsonView& worker) {
  const JsonView gpu = worker["gpu"];
  const std::string planned = format_bytes(worker["planned_bytes"].count()) + " planned";
  const std::int64_t used = std::max(gpu["used_bytes"].count(), worker["peak_bytes"].count());
  if (used <= 0) return planned;
  return gpu.given() ? memory_on(gpu, used) : format_bytes(used) + " of " + planned;
}

Html rows_of(const JsonView& worker, double all) {
  if (all <= 0) return format_count(worker["share"].count()) + " of each batch";
  return meter(worker["samples"].or_zero() / all, format_count(worker["samples"].count()));
}

Html list_trainers(const std::vector<JsonView>& workers) {
  double all_rows = 0;
  for (const JsonView& worker : workers) all_rows += worker["samples"].or_zero();
  const bool on_gpus = workers.front()["gpu"].given();
  std::vector<Row> rows = {{"Device", "Rows trained", "Peak memory"}};
  if (on_gpus) rows[0].emplace_back("Mean use");
  for (const JsonView& worker : workers) {
    rows.push_back({worker_name(worker), rows_of(worker, all_rows), memory_of(worker)});
    if (on_gpus) rows.back().push_back(use_of(worker["gpu"]));
  }
  return card("", "", table(rows, "llll", true));
}

/// Each worker of a `command` sees all GPUs of its host, so they are listed apart.
Html list_command_workers(const std::vector<JsonView>& workers, const std::vector<JsonView>& gpus) {
  std::vector<Row> rows = {{"Worker", "Process", "Exit code"}};
  const auto figure = [](const JsonView& value) {
    return value.given() ? std::to_string(value.count()) : "–";
  };
  for (const JsonView& worker : workers) {
    rows.push_back({worker_name(worker), figure(worker["pid"]), figure(worker["exit_code"])});
  }
  Html processes = card("", "", table(rows, "lrr", true));
  if (gpus.empty()) return processes;
  rows = {{"GPU", "Mean use", "The program’s memory"}};
  for (const JsonView& gpu : gpus) {
    const bool idle = gpu["touched"].is_false();
    rows.push_back({two_lines(gpu["name"].text(),
                              fmt::format("{} · GPU {}", gpu["host"].text(), gpu["index"].count())),
                    idle ? html("<span class='flag warning'>Not used</span>") : use_of(gpu),
                    memory_on(gpu, gpu["program_bytes"].count())});
  }
  return card("", "", table(rows, "lll", true)) + processes;
}

}  // namespace

Html devices_of(const RunFiles& run) {
  const std::vector<JsonView> workers = run.summary["workers"].items();
  if (workers.empty()) return {};
  std::string note = pluralize(std::ssize(workers), "worker");
  const std::string link = run.summary["communicator"].text();
  if (link == "nccl") note += ", joined by NCCL";
  if (link == "mpi") note += ", joined by MPI";
  if (link == "shared_memory") note += ", joined by shared memory";
  if (run.summary["precision"].given()) note += ", in " + run.summary["precision"].text();
  return section("devices", "Devices", note + ".",
                 run.is_command() ? list_command_workers(workers, run.summary["gpus"].items())
                                  : list_trainers(workers));
}

Html time_of(const RunFiles& run) {
  const JsonView seconds = run.summary["seconds"];
  if (seconds["compute"].or_zero() <= 0) return {};
  std::vector<std::pair<std::string, double>> parts;
  double sum = 0;
  for (const char* key :
       {"startup", "input", "compute", "communication", "evaluation", "checkpoint"}) {
    sum += parts.emplace_back(key, seconds[key].or_zero()).second;
  }
  const double total = std::max(seconds["total"].or_zero(), sum);
  parts.emplace_back("other", total - sum);
  Html bar;
  Html legend;
  for (const auto& [key, part] : parts) {
    const double percent = 100 * part / total;
    if (percent >= 0.2)
      bar += html("<i class='{0}' style='flex:{1:.2f}' title='{0}'></i>", key, percent);
    legend += html("<div><dt class='key {}'>{}</dt><dd>{:.0f}%<small>{}</small></dd></div>", key,
                   capitalised(key), percent, format_seconds(part));
  }
  return section(
      "time", "Where the time went", format_seconds(total) + " in all.",
      card("", "", html("<div class='bar'>{}</div><dl class='parts'>{}</dl>", bar, legend)));
}

}  // namespace gpurun::page
