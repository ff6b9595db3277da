#include "runner/runs/run_record.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/paths.h"
#include "runner/runs/digest.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"
#include "trainer/data/refuse.h"
#include "trainer/layers/layer_schema.h"
#include "trainer/pretrained/pretrained_model.h"

namespace gpurun {
namespace {

constexpr int kRunRecordFormat = 1;
/// A record counts `PreprocessingRules` from 1.
constexpr int number_of(PreprocessingRules rules) { return static_cast<int>(rules) + 1; }
constexpr const char* kOtherRecords =
    "its data differs from what an earlier release read (to go on with it, put back the files and "
    "the `data` section that it had, or finish it with that release)";

std::string hash_of(const std::filesystem::path& path) {
  return path.empty() ? "" : digest_of(MappedFile(path, Fault::invalid_data).text());
}

/// Without the length, and what follows from it or from the hardware.
TrainSpec without_length(TrainSpec train) {
  train.epochs = train.max_steps = train.micro_batch = std::nullopt;
  train.keep.reset();
  train.precision.reset();
  return train;
}

std::string layers_of(const RunRecord& record) {
  return write_layers(record.experiment.model.layers.value_or(std::vector<LayerSpec>{}));
}

/// Those of the first release are not noted.
PreprocessingRules rules_in(const Json& json, const std::filesystem::path& path) {
  const int number = json.value("rules", 1);
  if (number < 1 || number > number_of(PreprocessingRules::current)) {
    refuse_key(
        path.string(), "its data was prepared by rules that this gpurun does not know",
        "use the newer gpurun that wrote it, or start a new run with --fresh, in a new folder");
  }
  return static_cast<PreprocessingRules>(number - 1);
}

void write_program(const std::filesystem::path& path, const CommandRecord& record) {
  const Json json = {{"format", kRunRecordFormat},
                     {"command", record.words},
                     {"env", record.env},
                     {"files", record.files},
                     {"sources", record.sources}};
  // A short secret could be guessed from its hash.
  write_atomically(path, json_text(json), record.has_secrets ? FileAccess::owner : FileAccess::all);
}

}  // namespace

RunRecord record_of(const TrainingSetup& setup) {
  return {.experiment = setup.experiment,
          .data = setup.dataset.fingerprint,
          .weights = setup.pretrained ? setup.pretrained->identity()
                                      : hash_of(setup.experiment.model.weights),
          .total_steps = setup.total_steps,
          .rules = setup.rules};
}

Json training_record_json(const RunRecord& record) {
  return {{"format", kRunRecordFormat},
          {"rules", number_of(record.rules)},
          {"data", record.data},
          {"weights", record.weights},
          {"total_steps", record.total_steps},
          {"job", write_experiment(record.experiment)}};
}

RunRecord read_training_record(const Json& json, const std::filesystem::path& file) {
  return {.experiment = read_experiment(json.at("job").get<std::string>(), file.string()),
          .data = json.at("data"),
          .weights = json.at("weights"),
          .total_steps = json.at("total_steps"),
          .rules = rules_in(json, file)};
}

void write_record(const std::filesystem::path& folder, const RunRecord& record) {
  if (record.program) {
    write_program(folder / run_files::kExperiment, *record.program);
    return;
  }
  write_atomically(folder / run_files::kExperiment, json_text(training_record_json(record)));
}

std::optional<RunRecord> read_record(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / run_files::kExperiment;
  if (!path_exists(path)) return std::nullopt;
  RunRecord record;
  read_versioned(path, kRunRecordFormat, "run", [&](const Json& json) {
    if (json.contains("command")) {
      record.program = {.words = json["command"],
                        .env = json.at("env"),
                        .files = json.at("files").get<FileHashes>(),
                        .sources = json.value("sources", FileHashes{})};
      return;
    }
    record = read_training_record(json, path);
  });
  return record;
}

std::optional<RunRecord> try_read_record(const std::filesystem::path& folder) {
  try {
    return read_record(folder);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string difference(const RunRecord& earlier, const RunRecord& now) {
  if (earlier.program && now.program) return difference(*earlier.program, *now.program);
  if (earlier.program) return "it ran a `command`";
  if (now.program) return "it ran the built-in trainer";
  const TrainSpec& train = now.experiment.train;
  // The seed also draws the validation rows, so it comes before the data.
  if (without_length(earlier.experiment.train) != without_length(train))
    return "its `train` section differs";
  const char* other_data =
      earlier.rules == PreprocessingRules::first ? kOtherRecords : "its data differs";
  // Under other rules, the same files give other records, so any other cause comes first.
  const bool same_rules = earlier.rules == now.rules;
  if (same_rules && earlier.data != now.data) return other_data;
  if (earlier.experiment.data.augment != now.experiment.data.augment) {
    return "its `data.augment` differs";
  }
  if (earlier.weights != now.weights) return "its starting weights differ";
  if (layers_of(earlier) != layers_of(now)) return "its model differs";
  if (earlier.experiment.model.lora != now.experiment.model.lora) return "its `model.lora` differs";
  if (earlier.experiment.model.freeze != now.experiment.model.freeze)
    return "its `model.freeze` differs";
  const TrainSpec& before = earlier.experiment.train;
  const bool same_length = before.epochs == train.epochs && before.max_steps == train.max_steps;
  if (train.schedule.kind != ScheduleSpec::Kind::constant && (same_rules || !same_length) &&
      earlier.total_steps != now.total_steps) {
    return fmt::format("its schedule is over {} steps, not {}", earlier.total_steps,
                       now.total_steps);
  }
  return same_rules ? "" : other_data;
}

}  // namespace gpurun
