#include "runner/sweep/trial_result.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "trainer/core/error.h"
#include "trainer/core/json.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

Notice notice_in(const Json& json) {
  return {json.at("cause"), json.at("message"), json.at("remedy")};
}

void take_scores(const Json& json, const std::string& split, TrialResult& result) {
  result.split = split;
  result.scores.clear();
  for (const auto& item : json.items()) {
    const std::string& key = item.key();
    if (key == "step" || key == "epoch" || key == "rows" || key == "learning_rate") continue;
    if (item.value().is_number()) result.scores.emplace_back(key, item.value());
  }
}

/// A user's program may have written the lines, so any that does not fit is passed over.
void take_last_scores(const fs::path& run, TrialResult& result) {
  std::ifstream file(run / "metrics.jsonl");
  for (std::string text; std::getline(file, text);) {
    const Json line = Json::parse(text, nullptr, false);
    if (!line.is_object() || !line.contains("loss") || !line["loss"].is_number()) continue;
    const Json split = line.value("split", Json("train"));
    if (split == "validation" || (split == "train" && result.split != "validation")) {
      take_scores(line, split, result);
    }
  }
}

}  // namespace

void TrialResult::copy_to(TrialRecord& trial) const {
  trial.status = status;
  trial.steps = steps;
  trial.split = split;
  trial.scores = scores;
  trial.error = error;
}

TrialResult read_trial_result(const fs::path& run) {
  try {
    const Json json = Json::parse(std::ifstream(run / "summary.json"));
    TrialResult result{.status = json.at("status"), .steps = json.value("steps", std::int64_t{0})};
    if (json.contains("error")) {
      result.error = notice_in(json["error"]);
      // Nothing is known of why a user's program fails.
      result.would_fail_again =
          !json.contains("command") && would_recur(fault_named(result.error->cause));
    }
    for (const Json& notice : json.at("fallbacks")) result.fallbacks.push_back(notice_in(notice));
    for (const Json& notice : json.at("warnings")) result.warnings.push_back(notice_in(notice));
    if (result.status != "finished") return result;
    if (json.contains("validation")) {
      take_scores(json["validation"], "validation", result);
    } else {
      take_last_scores(run, result);
    }
    return result;
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace gpurun
