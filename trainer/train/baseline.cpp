#include "trainer/train/baseline.h"

#include "trainer/predict/trivial_model.h"

namespace gpurun {

void add_baselines(const TrainingSetup& setup, Replica& replica, TrainingOutcome& outcome) {
  const Dataset& data = setup.dataset;
  const auto baseline_on = [&](const Records& records) {
    return score_trivial_model(data.target, setup.objective, [&](const Objective& fitted_to) {
      return replica.evaluate_constant(records, trivial_outputs(data, fitted_to));
    });
  };
  if (outcome.validation) outcome.validation_baseline = baseline_on(data.validation);
  if (outcome.test) outcome.test_baseline = baseline_on(data.test);
}

}  // namespace gpurun
