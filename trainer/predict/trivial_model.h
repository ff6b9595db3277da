#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/protocol/events.h"
#include "trainer/data/dataset.h"
#include "trainer/program/objective_config.h"

// The model that ignores its inputs, beside which a run's scores are shown.
namespace gpurun {

/// The outputs that have the least loss on the training rows. Without weights and smoothing, they
/// give each class or label its share of those. A number gets its mean.
[[nodiscard]] std::vector<float> trivial_outputs(const Dataset& data, const Objective& fitted_to);

/// `score` gives the scores of the `trivial_outputs` for an objective. The loss is that of the
/// job's own; the other scores know no weights, and so are of the plain shares. Nothing for a
/// language model, or for very many classes.
[[nodiscard]] std::optional<Scores> score_trivial_model(
    const TargetInfo& target, const Objective& objective,
    const std::function<Scores(const Objective& fitted_to)>& score);

}  // namespace gpurun
