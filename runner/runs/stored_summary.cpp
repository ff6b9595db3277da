#include "runner/runs/stored_summary.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "trainer/core/json.h"

namespace gpurun {

StoredSummary read_summary(const std::filesystem::path& folder) {
  try {
    const Json json = Json::parse(std::ifstream(folder / "summary.json"));
    StoredSummary summary{.status = json.at("status"),
                          .steps = json.at("steps"),
                          .epochs = json.at("epochs"),
                          .restarts = json.at("restarts"),
                          .workers = std::ssize(json.at("workers")),
                          .device = json.at("workers").at(0).at("name")};
    if (json.contains("error")) {
      const Json& error = json["error"];
      summary.error = {.fault = fault_named(error.at("cause").get<std::string>()),
                       .cause = error.at("message"),
                       .remedy = error.at("remedy")};
    }
    for (const Json& warning : json.at("warnings")) {
      if (warning.at("cause") != "restarted") continue;
      summary.restart_warnings.push_back(
          {"restarted", warning.at("message"), warning.at("remedy")});
    }
    return summary;
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace gpurun
