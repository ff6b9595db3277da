#include "runner/runs/sweep_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "common/core/json.h"
#include "common/core/paths.h"
#include "common/core/units.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"

namespace gpurun {
namespace {

constexpr int kSweepFormat = 1;
/// The same, where the trials are folds.
constexpr int kFoldsFormat = 2;

Notice notice_in(const Json& json) {
  return {json.at("cause"), json.at("message"), json.at("remedy")};
}

Json trials_json(const std::vector<TrialRecord>& trials) {
  Json list = Json::array();
  for (const TrialRecord& trial : trials) {
    Json json = {{"number", trial.number},   {"folder", trial.name()},
                 {"values", trial.values},   {"status", trial.status},
                 {"device", trial.device},   {"steps", trial.steps},
                 {"seconds", trial.seconds}, {"rank", trial.rank > 0 ? Json(trial.rank) : Json()}};
    for (const auto& [metric, value] : trial.scores) json[trial.split][metric] = value;
    if (trial.error) json["error"] = notice_json(*trial.error);
    list.push_back(std::move(json));
  }
  return list;
}

std::vector<TrialRecord> trials_in(const Json& list) {
  std::vector<TrialRecord> trials;
  for (const Json& json : list) {
    TrialRecord trial{.number = json.at("number"),
                      .values = json.at("values"),
                      .status = json.at("status"),
                      .device = json.at("device"),
                      .steps = json.at("steps"),
                      .seconds = json.at("seconds"),
                      .rank = json.at("rank").is_null() ? 0 : json["rank"].get<int>()};
    for (const char* split : {"train", "validation"}) {
      if (!json.contains(split)) continue;
      trial.split = split;
      for (const auto& score : json[split].items()) {
        trial.scores.emplace_back(score.key(), score.value());
      }
    }
    if (json.contains("error")) trial.error = notice_in(json["error"]);
    trials.push_back(std::move(trial));
  }
  return trials;
}

SweepRecord record_in(const Json& json) {
  SweepRecord record{.name = json.at("name"),
                     .status = json.at("status"),
                     .keys = json.at("keys"),
                     .seconds = json.at("seconds"),
                     .slots = json.at("slots"),
                     .trials = trials_in(json.at("trials")),
                     .dropped = trials_in(json.at("dropped"))};
  for (TrialRecord& trial : record.trials) trial.is_fold = json["format"] == kFoldsFormat;
  if (json.contains("exit_code")) record.exit_code = json["exit_code"];
  if (const Json& ranked = json.at("ranked_by"); !ranked.is_null()) {
    record.ranked_split = ranked.at("split");
    record.ranked_by = ranked.at("metric");
  }
  for (const Json& notice : json.at("fallbacks")) record.fallbacks.push_back(notice_in(notice));
  for (const Json& notice : json.at("warnings")) record.warnings.push_back(notice_in(notice));
  return record;
}

}  // namespace

std::string TrialRecord::name() const {
  return is_fold ? fmt::format("fold-{}", number) : fmt::format("trial-{:03}", number);
}

std::string TrialRecord::title() const {
  return fmt::format("{} {}", is_fold ? "fold" : "trial", number);
}

std::optional<double> TrialRecord::score(std::string_view metric) const {
  for (const auto& [key, value] : scores) {
    if (key == metric) return value;
  }
  return std::nullopt;
}

std::int64_t SweepRecord::count(std::string_view trial_status) const {
  return std::ranges::count(trials, trial_status, &TrialRecord::status);
}

const TrialRecord* SweepRecord::best() const {
  const auto found = std::ranges::find(trials, 1, &TrialRecord::rank);
  return found == trials.end() ? nullptr : &*found;
}

std::vector<const TrialRecord*> SweepRecord::in_order() const {
  std::vector<const TrialRecord*> order;
  order.reserve(trials.size());
  for (const TrialRecord& trial : trials) order.push_back(&trial);
  std::ranges::stable_sort(
      order, {}, [](const TrialRecord* trial) { return std::pair(trial->rank == 0, trial->rank); });
  return order;
}

std::string describe_counts(const SweepRecord& record) {
  std::string text = fmt::format("{} of {} finished", record.count("finished"),
                                 pluralize(std::ssize(record.trials), record.noun()));
  for (const char* status : {"failed", "stopped", "running", "waiting"}) {
    if (const auto count = record.count(status); count > 0)
      text += fmt::format(", {} {}", count, status);
  }
  return text;
}

bool is_sweep_folder(const std::filesystem::path& folder) {
  return path_exists(folder / run_files::kSweep);
}

bool is_trial_name(std::string_view name) {
  return name.starts_with("trial-") || name.starts_with("fold-");
}

bool is_trial_folder(const std::filesystem::path& folder) {
  return is_trial_name(folder.filename().native()) && is_sweep_folder(folder.parent_path());
}

std::filesystem::path first_run_of(const std::filesystem::path& trial) {
  return is_sweep_folder(trial) ? trial / TrialRecord{.number = 1, .is_fold = true}.name() : trial;
}

std::string sweep_json(const SweepRecord& record) {
  const TrialRecord* best = record.best();
  Json json = {{"format", record.of_folds() ? kFoldsFormat : kSweepFormat},
               {"name", record.name},
               {"status", record.status},
               {"keys", record.keys},
               {"ranked_by", nullptr},
               {"best", best ? Json(best->name()) : Json()},
               {"seconds", record.seconds},
               {"slots", record.slots},
               {"fallbacks", notices_json(record.fallbacks)},
               {"warnings", notices_json(record.warnings)},
               {"trials", trials_json(record.trials)},
               {"dropped", trials_json(record.dropped)}};
  if (record.exit_code) json["exit_code"] = *record.exit_code;
  if (best) json["ranked_by"] = {{"split", record.ranked_split}, {"metric", record.ranked_by}};
  return json_text(json);
}

void write_sweep_record(const std::filesystem::path& folder, const SweepRecord& record) {
  write_atomically(folder / run_files::kSweep, sweep_json(record));
}

SweepRecord read_sweep_record(const std::filesystem::path& folder) {
  SweepRecord record;
  read_versioned(folder / run_files::kSweep, kFoldsFormat, "sweep",
                 [&](const Json& json) { record = record_in(json); });
  return record;
}

}  // namespace gpurun
