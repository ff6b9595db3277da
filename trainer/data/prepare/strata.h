#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/encoders/targets.h"

// What follows from how the targets are spread over the rows of the training files.
namespace gpurun {

/// Whether a regression's rows are divided by `strata_by_rank`.
[[nodiscard]] bool stratifies_numbers(const DataRequest& request);
/// Each row's stratum, for `SplitKeys::classes`. It holds neighbours in rank, and at least about as
/// many as there are folds.
[[nodiscard]] std::vector<std::int32_t> strata_by_rank(std::span<const double> values,
                                                       std::int64_t folds);

/// Whether rows with several labels are divided by `strata_by_rarest_label`.
[[nodiscard]] bool stratifies_labels(const DataRequest& request);
/// Likewise, for the first `rows` that have a target. Those without a label are a stratum too.
[[nodiscard]] std::vector<std::int32_t> strata_by_rarest_label(const Table& table,
                                                               std::int64_t rows,
                                                               TargetEncoder& targets);

/// For `TargetInfo::positive`: the yes beside a no, or else the rarer class. The held-out rows
/// count too, so that all folds agree.
[[nodiscard]] std::size_t positive_class(const TargetInfo& target,
                                         std::span<const std::int32_t> row_classes,
                                         PreprocessingRules rules);

}  // namespace gpurun
