#pragma once

#include <cstddef>
#include <vector>

#include "trainer/data/preprocessing.h"
#include "trainer/data/table/table_targets.h"

namespace gpurun {

/// The training table and what is known of it once the validation rows are chosen.
struct TrainingTable {
  const DataRequest& request;
  const Table& table;
  const Roles& roles;
  const Survey& survey;
  const TableTargets& targets;
  const Holdout& holdout;
};

struct TableInputs {
  Preprocessing preprocessing;
  /// For each feature, its index in `Survey::columns`; empty if the survey does not hold them.
  std::vector<std::size_t> surveyed;
};

/// The columns whose cells decide whether they are inputs.
[[nodiscard]] std::vector<std::size_t> inputs_to_survey(const Roles& roles,
                                                        const DataRequest& request);
/// Settles the inputs: inherited ones, a text, or numbers and categories. Fills in the `columns`
/// of `dataset` and its resolved `text`, and adds notices.
[[nodiscard]] TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset);

}  // namespace gpurun
