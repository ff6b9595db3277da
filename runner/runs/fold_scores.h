#pragma once

#include <string>
#include <vector>

#include "runner/runs/sweep_record.h"

namespace gpurun {

/// One metric, over the folds that have it.
struct FoldScore {
  std::string metric;
  double mean = 0;
  double deviation = 0;  ///< That of a sample.
};

/// Those that any fold has reported.
[[nodiscard]] std::vector<std::string> fold_metrics(const SweepRecord& record);

/// One for each of those, once all folds have finished; until then none.
[[nodiscard]] std::vector<FoldScore> fold_scores(const SweepRecord& record);

}  // namespace gpurun
