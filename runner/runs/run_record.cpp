#include "runner/runs/run_record.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "trainer/core/error.h"
#include "trainer/core/files.h"
#include "trainer/core/json.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr const char* kFile = "experiment.json";
constexpr int kFormat = 1;

std::string hash_of(const std::filesystem::path& path) {
  if (path.empty()) return "";
  const MappedFile file(path, Fault::invalid_data);
  const XXH128_hash_t hash = XXH3_128bits(file.bytes().data(), file.bytes().size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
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

std::vector<std::string> dates_in(const Dataset& dataset) {
  std::vector<std::string> names;
  if (dataset.columns.empty()) return names;
  for (const Feature& feature : read_preprocessing(dataset.preprocessing, "").features) {
    if (feature.type == ColumnType::date) names.push_back(feature.column);
  }
  return names;
}

}  // namespace

RunRecord record_of(const Blueprint& blueprint) {
  return {.experiment = blueprint.experiment,
          .data = blueprint.dataset.fingerprint,
          .weights = hash_of(blueprint.experiment.model.weights),
          .total_steps = blueprint.total_steps,
          .dates = dates_in(blueprint.dataset)};
}

void write_record(const std::filesystem::path& folder, const RunRecord& record) {
  const Json json = {{"format", kFormat},         {"data", record.data},
                     {"weights", record.weights}, {"total_steps", record.total_steps},
                     {"dates", record.dates},     {"job", write_experiment(record.experiment)}};
  write_atomically(folder / kFile, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::optional<RunRecord> read_record(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kFile;
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return std::nullopt;
  Diagnosis problem{.fault = Fault::invalid_job,
                    .where = path.string(),
                    .cause = "this file is damaged",
                    .remedy = "start a new run with --fresh, in a new folder"};
  try {
    const Json json = Json::parse(MappedFile(path, Fault::invalid_job).text());
    if (json.at("format") == kFormat) {
      return RunRecord{
          .experiment = read_experiment(json.at("job").get<std::string>(), path.string()),
          .data = json.at("data"),
          .weights = json.at("weights"),
          .total_steps = json.at("total_steps"),
          .dates = json.value("dates", std::vector<std::string>{})};
    }
    problem.cause = fmt::format("it has format {}, and this gpurun reads format {}",
                                json["format"].dump(), kFormat);
    problem.remedy = "use the newer gpurun that wrote it, or " + problem.remedy;
  } catch (const Json::exception&) {
    throw Error(problem);
  }
  throw Error(problem);
}

std::string difference(const RunRecord& earlier, const RunRecord& now) {
  const TrainSpec& train = now.experiment.train;
  // The seed also draws the validation rows, so it comes before the data.
  if (essence_of(earlier.experiment.train) != essence_of(train))
    return "its `train` section differs";
  // Versions that could not read dates left them out.
  if (earlier.data != now.data && earlier.dates.empty() && !now.dates.empty()) {
    return fmt::format(
        "its data differs: it has no dates as inputs, and this job has {}; if that is all, list "
        "them in `data.ignore` to go on with it",
        excerpts(now.dates));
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
