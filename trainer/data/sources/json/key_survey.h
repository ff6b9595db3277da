#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/sources/json/object_source.h"

namespace gpurun {

/// What a key's values have shown.
struct SurveyedKey {
  std::string path;
  std::int64_t values = 0;  ///< Other than null.
  std::int64_t wholes = 0;
  std::uint64_t divisor = 0;  ///< The greatest that those have in common.
  std::int64_t least = INT64_MAX;
  std::int64_t most = INT64_MIN;
};

struct KeySurvey {
  std::vector<SurveyedKey> keys;  ///< In the order that the rows give them.
  std::int64_t rows = 0;
  bool holds_rows = false;  ///< As `FlatObject` says of the last row.
};

/// Finds the columns of some objects, any of which may bring a new key. Keys that differ only as
/// `loose_heading` allows, and never meet in a row, are one. It stops after `most_bytes`.
[[nodiscard]] KeySurvey survey_keys(ObjectSource& source, std::int64_t most_bytes = INT64_MAX);

}  // namespace gpurun
