#include "runner/report/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "runner/report/text.h"
#include "trainer/core/units.h"
#include "trainer/data/refuse.h"

namespace gpurun {

Timing combine_timings(const std::vector<Outcome>& outcomes) {
  Timing all;
  const auto workers = static_cast<double>(outcomes.size());
  for (const Outcome& outcome : outcomes) {
    all.loop = std::max(all.loop, outcome.seconds.loop);
    all.input += outcome.seconds.input / workers;
    all.compute += outcome.seconds.compute / workers;
    all.communication += outcome.seconds.communication / workers;
    all.evaluation += outcome.seconds.evaluation / workers;
    all.checkpoint = std::max(all.checkpoint, outcome.seconds.checkpoint);
  }
  return all;
}

Verdict judge_speed(const Timing& timing, double startup) {
  const double parts = timing.input + timing.compute + timing.communication;
  if (parts <= 0 || startup > timing.loop) {
    return {"overhead",
            fmt::format("starting took {} and training {}, so faster devices would gain little",
                        format_seconds(startup), format_seconds(timing.loop))};
  }
  const auto share = [&](double seconds, const char* doing) {
    return fmt::format("{:.0f}% of the training time went on {}", 100 * seconds / parts, doing);
  };
  if (timing.compute >= std::max(timing.input, timing.communication)) {
    return {"compute", share(timing.compute, "computing")};
  }
  if (timing.communication >= timing.input) {
    return {"communication",
            share(timing.communication,
                  "exchanging gradients and waiting; fewer workers or a larger batch would help")};
  }
  return {"input", share(timing.input, "fetching rows")};
}

std::optional<Notice> check_predictions(const Scores& scores) {
  if (!std::isfinite(scores.loss)) {
    return Notice{
        .cause = "loss_not_finite",
        .message = "the model's loss on rows that it did not train on is not finite",
        .remedy = "try a lower train.learning_rate, and look for huge values in those rows"};
  }
  std::set<std::size_t> present;
  std::set<std::size_t> predicted;
  for (std::size_t truth = 0; truth < scores.confusion.size(); ++truth) {
    for (std::size_t answer = 0; answer < scores.confusion[truth].size(); ++answer) {
      if (scores.confusion[truth][answer] == 0) continue;
      present.insert(truth);
      predicted.insert(answer);
    }
  }
  if (present.size() < 2 || predicted.size() != 1) return std::nullopt;
  const std::size_t answer = *predicted.begin();
  const std::string name =
      answer < scores.per_class.size() ? scores.per_class[answer].name : std::to_string(answer);
  return Notice{.cause = "one_class_predicted",
                .message = fmt::format("the model answers '{}' for all {}", name,
                                       counted(scores.rows, "row")),
                .remedy =
                    "train for longer, change train.learning_rate, or set train.class_weights to "
                    "balanced"};
}

std::optional<Notice> check_memory(std::int64_t planned_bytes, std::int64_t peak_bytes) {
  if (peak_bytes <= planned_bytes + planned_bytes / 10) return std::nullopt;
  return Notice{
      .cause = "memory_above_plan",
      .message = fmt::format(
          "a worker took {}, not the planned {}, because a library needed more scratch memory",
          format_bytes(peak_bytes), format_bytes(planned_bytes)),
      .remedy = "if that is too much, lower resources.memory or resources.threads"};
}

}  // namespace gpurun
