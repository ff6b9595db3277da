#pragma once

#include <cstddef>
#include <vector>

#include "trainer/data/preprocessing.h"
#include "trainer/data/table/training_table.h"

namespace gpurun {

/// What a table gives its model.
struct TableInputs {
  Preprocessing preprocessing;
  /// For each feature, its index in `Survey::columns`; empty if the survey does not hold them.
  std::vector<std::size_t> surveyed;
};

/// Settles the inputs: inherited ones, a text, or numbers and categories. Fills in their
/// `columns` of `dataset` and its resolved `text`, and adds notices.
[[nodiscard]] TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset);

}  // namespace gpurun
