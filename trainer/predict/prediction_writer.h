#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

/// What the command line says about the output.
struct PredictionStyle {
  enum class Format { csv, jsonl };
  Format format = Format::csv;
  std::string name = "prediction";
  bool probabilities = true;
};

/// Turns a model's outputs into lines of text: the kept cells, the prediction, the probabilities.
class PredictionWriter {
 public:
  /// `target` must outlive this. Two columns of one name are an error.
  PredictionWriter(const TargetInfo& target, const std::vector<std::string>& kept,
                   PredictionStyle style);

  /// Empty for JSON Lines.
  [[nodiscard]] std::string header() const;
  /// A line for each row of `outputs`. `cells` has the kept cells, row after row.
  [[nodiscard]] std::string lines(std::span<const float> outputs,
                                  std::span<const std::string> cells);
  /// The rows so far whose outputs were not finite, and that therefore have no answer.
  [[nodiscard]] std::int64_t unanswered_rows() const { return unanswered_rows_; }

 private:
  [[nodiscard]] bool is_csv() const { return style_.format == PredictionStyle::Format::csv; }
  [[nodiscard]] std::string cell_of(std::string_view text) const;
  void add_class(std::span<const float> outputs, std::string& text);
  void add_numbers(std::span<const float> outputs, std::string& text) const;

  const TargetInfo& target_;
  PredictionStyle style_;
  std::size_t kept_;
  std::vector<std::string> names_;
  std::vector<std::string> leads_;    ///< What comes before each column's value in a line.
  std::vector<std::string> classes_;  ///< As cells.
  std::vector<double> shares_;
  std::int64_t unanswered_rows_ = 0;
};

}  // namespace gpurun
