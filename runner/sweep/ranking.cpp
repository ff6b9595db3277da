#include "runner/sweep/ranking.h"

#include <algorithm>
#include <vector>

namespace gpurun {

bool losses_compare(const Sweep& sweep) {
  const TrainSpec& first = sweep.trials.front().job.experiment.train;
  return std::ranges::all_of(sweep.trials, [&](const SweepTrial& trial) {
    const TrainSpec& train = trial.job.experiment.train;
    return train.loss == first.loss && train.label_smoothing == first.label_smoothing &&
           train.class_weights == first.class_weights;
  });
}

void rank_trials(SweepRecord& record, bool by_loss) {
  std::vector<TrialRecord*> ranked;
  for (TrialRecord& trial : record.trials) {
    trial.rank = 0;
    if (trial.status == "finished" && trial.score("loss")) ranked.push_back(&trial);
  }
  const bool validated = std::ranges::count(ranked, "validation", &TrialRecord::split) > 0;
  record.ranked_split = validated ? "validation" : "train";
  std::erase_if(ranked, [&](const TrialRecord* one) { return one->split != record.ranked_split; });
  record.ranked_by = "loss";
  for (const char* metric : {"accuracy", "rmse"}) {
    const auto has_it = [&](const TrialRecord* one) { return one->score(metric).has_value(); };
    if (!by_loss && std::ranges::all_of(ranked, has_it)) record.ranked_by = metric;
  }
  if (!by_loss && record.ranked_by == "loss") ranked.clear();
  const double sign = record.ranked_by == "accuracy" ? -1 : 1;
  std::ranges::stable_sort(
      ranked, {}, [&](const TrialRecord* one) { return sign * *one->score(record.ranked_by); });
  for (std::size_t i = 0; i < ranked.size(); ++i) ranked[i]->rank = static_cast<int>(i) + 1;
  if (ranked.empty()) record.ranked_split = record.ranked_by = "";
}

}  // namespace gpurun
