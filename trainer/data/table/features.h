#pragma once

#include <cstddef>
#include <vector>

#include "trainer/data/preprocessing.h"
#include "trainer/data/split.h"
#include "trainer/data/table/survey/survey.h"

namespace gpurun {

/// The inputs that a survey yields.
struct FittedFeatures {
  std::vector<Feature> features;
  std::vector<std::size_t> surveyed;   ///< For each feature, its index in `Survey::columns`.
  std::vector<std::size_t> free_text;  ///< The table's columns that hold it.
  std::vector<std::string> left_out;   ///< Name and reason of each that cannot be a feature.
};

/// Judges each surveyed input, and learns its statistics from the rows that are not held out.
/// Fills in the `columns` of `dataset` that it judged, and adds notices.
[[nodiscard]] FittedFeatures fit_features(const Survey& survey, const Holdout& holdout,
                                          const DataRequest& request, Dataset& dataset);

}  // namespace gpurun
