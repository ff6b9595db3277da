#include "trainer/data/checks/checks.h"

#include "trainer/data/checks/evidence.h"

namespace gpurun {

std::vector<ScoredSplit> scored_splits(const Dataset& dataset) {
  std::vector<ScoredSplit> splits;
  if (dataset.validation.rows > 0) splits.push_back({"validation", &dataset.validation});
  if (dataset.test.rows > 0) splits.push_back({"test", &dataset.test});
  return splits;
}

std::vector<Notice> check_data(const Dataset& dataset) {
  constexpr std::int64_t kSampleBytes = 2 << 20;
  const Preprocessing preprocessing =
      read_preprocessing(dataset.preprocessing, "the prepared data");
  const Evidence evidence{.dataset = dataset,
                          .preprocessing = preprocessing,
                          .train = RowSample(dataset.train, kSampleBytes),
                          .columns = stored_columns(dataset, preprocessing)};
  std::vector<Notice> warnings;
  if (dataset.train.rows == 0) return warnings;
  for (const auto check :
       {check_targets, check_leaks, check_codes, check_wild_values, check_tokens, check_repeats}) {
    check(evidence, warnings);
  }
  return warnings;
}

}  // namespace gpurun
