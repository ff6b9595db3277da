#include "runner/predict/fold_average.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "common/text/formatting.h"
#include "runner/predict/predictor.h"
#include "runner/runs/run_files.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/sources.h"
#include "trainer/predict/average.h"
#include "trainer/predict/prediction_writer.h"
#include "trainer/predict/scorer.h"
#include "trainer/predict/trivial_model.h"
#include "trainer/state/average_file.h"

namespace gpurun {
namespace {

constexpr std::size_t kRowsPerWrite = 4096;

/// It takes none of the GPUs that the job has left to others.
Predictor::Options options_for(const FinishedFolds& folds) {
  using Device = ResourcesSpec::Device;
  const ResourcesSpec& resources = folds.job.resources;
  const bool on_cpu = folds.on_cpu || resources.device == Device::cpu || !resources.hosts.empty();
  return {.device = on_cpu ? Device::cpu : Device::automatic,
          .quiet = true,
          .gpus = resources.gpus.listed};
}

/// Up to `most` rows as the model takes them. A store's texts have only the room that they need.
std::string records_for(const StoredModel& model, const Records& records, std::int64_t first,
                        std::int64_t most) {
  const std::int64_t rows = std::min(most, records.rows - first);
  const std::int64_t stored = records.format.input_bytes();
  const std::int64_t taken = model.format().input_bytes();
  ensure(stored == taken || (stored < taken && records.format.encoding == Encoding::packed),
         "a fold's model takes its own records");
  std::string inputs(rows * taken, '\0');
  const std::int64_t further = records.format.further.bytes();
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* record = &records.inputs[(first + row) * stored];
    char* const end = inputs.data() + (row + 1) * taken;
    std::memcpy(end - taken, record, stored - further);
    std::memcpy(end - further, record + stored - further, further);
  }
  return inputs;
}

/// The rows' files, if the data is class folders.
std::vector<std::string> files_of_rows(const Job& job, std::size_t rows) {
  const DataSpec& spec = job.experiment.data;
  if (!spec.target.empty() || spec.train.files.empty()) return {};
  Sources sources = find_sources({.spec = spec, .places = job.experiment.places});
  if (sources.examples.front().paths.size() == rows) return sources.examples.front().paths;
  refuse_data(job.experiment.places.of("data.train"), "the folders have changed during the run",
              "put them back as they were, and run the job again");
}

/// The models of the folds, applied to their own stores. All results are as the first would give
/// them.
class FoldPredictor {
 public:
  FoldPredictor(const FinishedFolds& folds, const std::filesystem::path& weights, Console& console)
      : folds_(folds),
        file_(weights, Fault::system),
        models_(open_models(SafetensorsFile(file_.text(), weights.string()))),
        objective_(models_.front().objective()),
        predictor_(models_, file_.text(), weights.string(), options_for(folds), console),
        cursors_(models_.size()),
        targets_(targets_in_file_order()) {
    predictor_.expect(folds.data.front().validation.rows + folds.data.front().test.rows);
  }

  std::optional<Scores> write_out_of_fold(const std::filesystem::path& path,
                                          std::vector<Notice>& warnings) {
    const std::string& row_folds = folds_.data.front().row_folds;
    const std::vector<std::string> files = files_of_rows(folds_.job, row_folds.size());
    const std::vector<std::string> kept = {"file", "fold"};
    PredictionWriter writer(target(), {kept.begin() + (files.empty() ? 1 : 0), kept.end()}, {});
    AtomicFile file(path);
    file.append(writer.header());
    const Records all = all_rows();
    Scorer scorer(target(), objective_, all.rows);
    const std::vector<float> no_answer(target().outputs(), NAN);
    std::string lines;
    std::int64_t scored = 0;
    for (std::size_t row = 0; row < row_folds.size(); ++row) {
      const int fold = static_cast<unsigned char>(row_folds[row]);
      const std::span<const float> outputs = fold > 0 ? next_outputs(fold - 1) : no_answer;
      if (outputs.empty()) return std::nullopt;
      if (fold > 0) scorer.add(all, scored++, outputs);
      std::vector<std::string> cells = {fold > 0 ? std::to_string(fold) : ""};
      if (!files.empty()) cells.insert(cells.begin(), display_path(files[row]).string());
      lines += writer.lines(outputs, cells);
      if (row % kRowsPerWrite == 0) file.append(std::exchange(lines, {}));
    }
    file.append(lines);
    file.commit();
    if (const std::optional<Notice> guard = writer.guard_warning()) {
      warnings.push_back({guard->cause,
                          fmt::format("in {}, {}", run_files::kOutOfFold, guard->message),
                          "have a program that reads the file strip it"});
    }
    return scorer.scores();
  }

  std::optional<Scores> score_test_rows() {
    const Records& test = folds_.data.front().test;
    Scorer scorer(target(), objective_, test.rows);
    const std::int64_t most = predictor_.chunk_rows();
    for (std::int64_t row = 0; row < test.rows; row += most) {
      if (folds_.is_stopped()) return std::nullopt;
      std::vector<std::string> inputs;
      inputs.reserve(models_.size());
      for (std::size_t i = 0; i < models_.size(); ++i)
        inputs.push_back(records_for(models_[i], folds_.data[i].test, row, most));
      scorer.add(test, row, predictor_.compute_average(inputs));
    }
    return scorer.scores();
  }

  /// Each row is answered by the trivial model of the fold that held it out.
  [[nodiscard]] std::optional<Scores> validation_baseline() const {
    return score_trivial_model(target(), objective_, [&](const Objective& fitted_to) {
      std::vector<std::vector<float>> outputs;
      outputs.reserve(folds_.data.size());
      for (const Dataset& fold : folds_.data)
        restate(outputs.emplace_back(trivial_outputs(fold, fitted_to)), fold.target, target());
      const Records all = all_rows();
      Scorer scorer(target(), objective_);
      for (std::int64_t row = 0; const char fold : folds_.data.front().row_folds) {
        if (fold != 0) scorer.add(all, row++, outputs[fold - 1]);
      }
      return scorer.scores();
    });
  }

  /// Of the average of those models.
  [[nodiscard]] std::optional<Scores> test_baseline() const {
    return score_trivial_model(target(), objective_, [&](const Objective& fitted_to) {
      OutputAverage average(target());
      for (const Dataset& fold : folds_.data)
        average.add(trivial_outputs(fold, fitted_to), fold.target);
      const std::vector<float> outputs = average.outputs();
      const Records& test = folds_.data.front().test;
      Scorer scorer(target(), objective_);
      for (std::int64_t row = 0; row < test.rows; ++row) scorer.add(test, row, outputs);
      return scorer.scores();
    });
  }

 private:
  /// How far one fold's validation rows have been given out.
  struct Cursor {
    std::int64_t rows = 0;
    std::vector<float> outputs;  ///< Of the last chunk.
    std::span<const float> left;
  };

  [[nodiscard]] const TargetInfo& target() const { return models_.front().target(); }

  /// Only their targets, in the order of the files.
  [[nodiscard]] Records all_rows() const {
    const Dataset& first = folds_.data.front();
    return {.format = first.validation.format,
            .rows = first.train.rows + first.validation.rows,
            .targets = targets_};
  }

  /// Those of the fold's next validation row; empty if the run is stopped.
  std::span<const float> next_outputs(std::size_t fold) {
    Cursor& cursor = cursors_[fold];
    if (cursor.left.empty()) {
      if (folds_.is_stopped()) return {};
      cursor.outputs = predictor_.compute(records_for(models_[fold], folds_.data[fold].validation,
                                                      cursor.rows, predictor_.chunk_rows()),
                                          fold);
      restate(cursor.outputs, models_[fold].target(), target());
      cursor.left = cursor.outputs;
    }
    ++cursor.rows;
    const auto width = static_cast<std::size_t>(target().outputs());
    return std::exchange(cursor.left, cursor.left.subspan(width)).first(width);
  }

  /// The first fold's store has them all, between its training and its validation rows.
  [[nodiscard]] std::vector<std::byte> targets_in_file_order() const {
    const Dataset& first = folds_.data.front();
    const std::int64_t size = first.train.format.target_bytes();
    std::span<const std::byte> trained = first.train.targets;
    std::span<const std::byte> held = first.validation.targets;
    std::vector<std::byte> targets;
    targets.reserve(trained.size() + held.size());
    for (const char fold : first.row_folds) {
      if (fold == 0) continue;
      std::span<const std::byte>& left = fold == 1 ? held : trained;
      targets.insert(targets.end(), left.begin(), left.begin() + size);
      left = left.subspan(size);
    }
    return targets;
  }

  const FinishedFolds& folds_;
  MappedFile file_;
  std::vector<StoredModel> models_;
  Objective objective_;
  Predictor predictor_;
  std::vector<Cursor> cursors_;
  std::vector<std::byte> targets_;
};

}  // namespace

std::optional<AverageScores> average_folds(const FinishedFolds& folds, Console& console) {
  std::vector<SafetensorsFile> members;
  for (const TrialRecord& fold : folds.record.trials) {
    const std::filesystem::path own = folds.folder / fold.name();
    if (!path_exists(own / run_files::kModel)) {
      refuse_data(display_path(own).string(), "this fold is finished, but its weights file is gone",
                  "put it back, or remove the fold's folder; then run the job again");
    }
    members.emplace_back(own / run_files::kModel);
  }
  write_average(members, folds.folder / run_files::kModel);
  FoldPredictor predictor(folds, folds.folder / run_files::kModel, console);
  AverageScores scores;
  TrainingOutcome& outcome = scores.outcome;
  outcome.validation =
      predictor.write_out_of_fold(folds.folder / run_files::kOutOfFold, scores.warnings);
  if (!outcome.validation) return std::nullopt;
  outcome.validation_baseline = predictor.validation_baseline();
  if (folds.data.front().test.rows == 0) return scores;
  outcome.test = predictor.score_test_rows();
  if (!outcome.test) return std::nullopt;
  outcome.test_baseline = predictor.test_baseline();
  return scores;
}

}  // namespace gpurun
