#include "runner/runs/run_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runner/runs/digest.h"
#include "runner/runs/json_text.h"
#include "runner/runs/stored_json.h"
#include "trainer/core/error.h"
#include "trainer/core/files.h"
#include "trainer/core/json.h"
#include "trainer/core/paths.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr const char* kFile = "experiment.json";
constexpr int kFormat = 1;

std::string hash_of(const std::filesystem::path& path) {
  return path.empty() ? "" : digest_of(MappedFile(path, Fault::invalid_data).text());
}

/// Without the length, and what follows from it or from the hardware.
TrainSpec essence_of(TrainSpec train) {
  train.epochs = train.max_steps = train.micro_batch = std::nullopt;
  train.keep.reset();
  train.precision.reset();
  return train;
}

std::string layers_of(const RunRecord& record) {
  return write_layers(record.experiment.model.layers.value_or(std::vector<LayerSpec>{}));
}

std::vector<std::string> other_readings_of(const Dataset& dataset) {
  std::vector<std::string> readings;
  if (dataset.columns.empty()) return readings;
  std::vector<std::string> names;
  for (const Feature& feature : read_preprocessing(dataset.preprocessing, "").features) {
    if (feature.type == ColumnType::date || !feature.unit.empty()) names.push_back(feature.column);
  }
  if (!names.empty()) {
    readings.push_back(fmt::format(
        "did not read the dates or units in {} (to go on with it, list those that it left out in "
        "`data.ignore`, and type any other as `category`)",
        excerpts(names)));
  }
  const auto said = [&](std::string_view cause) {
    return std::ranges::count(dataset.notices, cause, &Notice::cause) > 0;
  };
  if (said("spellings_merged")) {
    readings.emplace_back(
        "kept apart spellings that differ in case (to go on with it, type those columns as "
        "`category`)");
  }
  if (said("footer_skipped") || said("subheader_skipped")) {
    readings.emplace_back("took a row of totals, notes or units for data");
  }
  return readings;
}

Json program_json(const ProgramRecord& record) {
  return {
      {"format", kFormat}, {"command", record.words}, {"env", record.env}, {"files", record.files}};
}

}  // namespace

RunRecord record_of(const Blueprint& blueprint) {
  return {.experiment = blueprint.experiment,
          .data = blueprint.dataset.fingerprint,
          .weights = hash_of(blueprint.experiment.model.weights),
          .total_steps = blueprint.total_steps,
          .other_readings = other_readings_of(blueprint.dataset)};
}

void write_record(const std::filesystem::path& folder, const RunRecord& record) {
  const Json json = record.program ? program_json(*record.program)
                                   : Json{{"format", kFormat},
                                          {"data", record.data},
                                          {"weights", record.weights},
                                          {"total_steps", record.total_steps},
                                          {"reads_dialects", record.reads_dialects},
                                          {"job", write_experiment(record.experiment)}};
  write_atomically(folder / kFile, json_text(json));
}

std::optional<RunRecord> read_record(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kFile;
  if (!is_there(path)) return std::nullopt;
  RunRecord record;
  read_versioned(path, kFormat, "run", [&](const Json& json) {
    if (json.contains("command")) {
      record.program = {.words = json["command"],
                        .env = json.at("env"),
                        .files = json.at("files").get<std::map<std::string, std::string>>()};
      return;
    }
    record = {.experiment = read_experiment(json.at("job").get<std::string>(), path.string()),
              .data = json.at("data"),
              .weights = json.at("weights"),
              .total_steps = json.at("total_steps"),
              .reads_dialects = json.value("reads_dialects", false)};
  });
  return record;
}

std::string difference(const RunRecord& earlier, const RunRecord& now) {
  if (earlier.program && now.program) return difference(*earlier.program, *now.program);
  if (earlier.program) return "it ran a `command`";
  if (now.program) return "it ran the built-in trainer";
  const TrainSpec& train = now.experiment.train;
  // The seed also draws the validation rows, so it comes before the data.
  if (essence_of(earlier.experiment.train) != essence_of(train))
    return "its `train` section differs";
  if (earlier.data != now.data && !earlier.reads_dialects && !now.other_readings.empty()) {
    std::string reason = "its data differs: the gpurun that began it";
    for (const std::string& reading : now.other_readings) {
      reason += (&reading == &now.other_readings.front() ? " " : ", and ") + reading;
    }
    return reason;
  }
  if (earlier.data != now.data) return "its data differs";
  if (earlier.experiment.data.augment != now.experiment.data.augment) {
    return "its `data.augment` differs";
  }
  if (earlier.weights != now.weights) return "its starting weights differ";
  if (layers_of(earlier) != layers_of(now)) return "its model differs";
  if (train.schedule.kind != ScheduleSpec::Kind::constant &&
      earlier.total_steps != now.total_steps) {
    return fmt::format("its schedule is over {} steps, not {}", earlier.total_steps,
                       now.total_steps);
  }
  return "";
}

}  // namespace gpurun
