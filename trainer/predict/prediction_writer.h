#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/predict/probabilities.h"

namespace gpurun {

/// What the command line says about the output.
struct PredictionStyle {
  enum class Format { csv, tsv, jsonl, json };
  Format format = Format::csv;
  std::string name = "prediction";
  bool probabilities = true;
  bool exact = false;  ///< No cell is guarded from being run by a spreadsheet.
};

/// Turns a model's outputs into lines of text: the kept cells, the prediction, the probabilities.
class PredictionWriter {
 public:
  /// `target` must outlive this. Two columns of one name are an error.
  PredictionWriter(const TargetInfo& target, const std::vector<std::string>& kept,
                   PredictionStyle style);

  /// What comes before the first row, and after the last.
  [[nodiscard]] std::string header();
  [[nodiscard]] std::string footer() const;
  /// A line for each row of `outputs`. `cells` has the kept cells, row after row.
  [[nodiscard]] std::string lines(std::span<const float> outputs,
                                  std::span<const std::string> cells);
  /// The rows so far whose outputs were not finite, and that therefore have no answer.
  [[nodiscard]] std::int64_t unanswered_rows() const { return unanswered_rows_; }
  /// A warning without a remedy, if cells have got a leading apostrophe.
  [[nodiscard]] std::optional<Notice> guard_warning() const;

 private:
  [[nodiscard]] bool is_table() const { return separator_ != 0; }
  [[nodiscard]] std::string cell_of(std::string_view text);
  /// The cells of one row after those that are kept.
  void add_answer(std::span<const float> outputs, std::string& text);
  void add_class(std::span<const float> outputs, std::string& text);
  void add_labels(std::span<const float> outputs, std::string& text);
  void add_probabilities(std::span<const float> outputs, std::string& text);
  void add_numbers(std::span<const float> outputs, std::string& text) const;

  const TargetInfo& target_;
  PredictionStyle style_;
  char separator_;  ///< Of a table's cells; 0 in JSON.
  std::size_t kept_;
  std::vector<std::string> names_;
  std::vector<std::string> leads_;  ///< What comes before each column's value in a line.
  Probabilities probabilities_;
  bool has_rows_ = false;
  std::int64_t unanswered_rows_ = 0;
  std::int64_t guarded_cells_ = 0;
  std::string first_guarded_;
};

}  // namespace gpurun
