#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/report/page/chart.h"
#include "runner/runs/json_view.h"

// The sections of a run's page, each from the run's stored files. One with nothing to say is empty.
namespace gpurun::page {

struct RunFiles {
  std::filesystem::path folder;
  std::string status;  ///< The summary's, or "interrupted".
  JsonView summary;
  std::vector<JsonView> metrics;

  [[nodiscard]] bool is_command() const { return summary["command"].given(); }
  /// `usual`, after the job's `metric` if it names one.
  [[nodiscard]] std::vector<std::string> headline_metrics(std::vector<std::string> usual) const {
    const std::string own = summary["metric"].text();
    if (own != "loss" && !own.empty()) {
      std::erase(usual, own);
      usual.insert(usual.begin(), own);
    }
    return usual;
  }
  /// A metric's name, with the class that it is of.
  [[nodiscard]] std::string score_name(std::string_view key) const {
    const std::string positive = summary[last_split()]["positive_class"].text();
    return metric_name(key) +
           (key == "average_precision" && !positive.empty() ? " for ‘" + positive + "’" : "");
  }
  /// The split whose scores are shown.
  [[nodiscard]] std::string last_split() const {
    return summary["test"].given() ? "test" : "validation";
  }
};

/// The verdict, any error, and the main figures.
[[nodiscard]] Html overview_of(const RunFiles& run);
[[nodiscard]] Html curves_of(const RunFiles& run);
/// The confusion matrix and the classes' scores, or predicted against actual.
[[nodiscard]] Html predictions_of(const RunFiles& run);
/// Cards with the ROC curves and the calibration, from a `sample.json`.
[[nodiscard]] Html probability_cards(const JsonView& sample, const JsonView& scores);
/// The scores beside those of a trivial model, and the columns that matter.
[[nodiscard]] Html merit_of(const RunFiles& run);
[[nodiscard]] Html devices_of(const RunFiles& run);
[[nodiscard]] Html time_of(const RunFiles& run);

/// "epoch", unless the lines have none or a user's program writes several for each; else "step".
[[nodiscard]] std::string progress_key(const std::vector<JsonView>& lines);
[[nodiscard]] std::vector<Point> curve_in(const std::vector<JsonView>& lines,
                                          std::string_view split, std::string_view x,
                                          std::string_view metric);

}  // namespace gpurun::page
