#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/encoders/scaling.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

/// Where a column's inputs lie in records that are end to end, in four-byte values.
struct RecordPlace {
  std::size_t first = 0;
  std::size_t stride = 0;
};

/// A number becomes its scaled value and, if training rows lacked it, a flag.
struct NumberEncoder {
  Scaling scaling;
  bool flagged = false;  ///< A second input is 1 where the number is missing.
  /// Numbers that stand for a gap, as -999 does. Each has the flag, and its own value for the
  /// input.
  std::map<double, double> codes;
  std::string unit;  ///< A word that may follow a number.

  /// To a sample of the training values, which is `sorted` and not empty.
  [[nodiscard]] static NumberEncoder fit(std::vector<double> sorted, bool has_missing);

  /// How many values of a record it fills.
  [[nodiscard]] std::int64_t values() const { return flagged ? 2 : 1; }
  /// One number for each record; NaN if it is missing.
  void encode(std::span<const double> numbers, std::span<std::byte> records,
              RecordPlace place) const;

  void write(Json& json) const;
  [[nodiscard]] static NumberEncoder read(const Json& json);

  /// Adds its inputs to `parts`, from `cells`: [N, 1] of doubles, among which NaN and `declared`
  /// are missing. Returns the cells with their gaps filled, and which of them were known.
  std::pair<std::string, std::string> export_to(onnx::Writer& graph, const std::string& cells,
                                                std::span<const double> declared,
                                                onnx::Names& parts) const;
};

}  // namespace gpurun
