#include "runner/runs/stored_summary.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "runner/runs/run_files.h"

namespace gpurun {
namespace {

template <typename T>
std::optional<T> unless_null(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

}  // namespace

StoredSummary read_summary(const std::filesystem::path& folder) {
  try {
    const Json json = Json::parse(std::ifstream(folder / run_files::kSummary));
    StoredSummary summary{.status = json.at("status"),
                          .steps = json.at("steps"),
                          .epochs = json.at("epochs"),
                          .restarts = json.at("restarts"),
                          .workers = std::ssize(json.at("workers")),
                          .waiting_for = json.value("waiting_for", ""),
                          .exit_code = unless_null<int>(json.value("exit_code", Json()))};
    if (summary.workers > 0) summary.device = json["workers"][0].at("name");
    if (json.contains("error")) {
      const Json& error = json["error"];
      summary.error_cause = error.at("cause");
      summary.error = {.fault = fault_named(summary.error_cause),
                       .cause = error.at("message"),
                       .remedy = error.at("remedy")};
    }
    for (const Json& warning : json.at("warnings")) {
      const std::string cause = warning.at("cause");
      if (cause != "restarted" && cause != "rejoined" && cause != "regrouped") continue;
      summary.restart_warnings.push_back({cause, warning.at("message"), warning.at("remedy")});
    }
    summary.total_seconds = json.value("seconds", Json::object()).value("total", 0.0);
    summary.startup_seconds = json.value("seconds", Json::object()).value("startup", 0.0);
    summary.is_command = json.contains("command");
    for (const Json& gpu : summary.is_command ? json.at("gpus") : Json::array()) {
      summary.gpus.push_back({gpu.at("host"), gpu.at("index"), unless_null<bool>(gpu.at("touched")),
                              unless_null<double>(gpu.at("use")),
                              unless_null<std::int64_t>(gpu.at("program_bytes"))});
    }
    return summary;
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace gpurun
