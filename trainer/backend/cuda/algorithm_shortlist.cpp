#include "trainer/backend/cuda/algorithm_shortlist.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun::cuda {

AlgorithmShortlist::AlgorithmShortlist(Candidates candidates, Limits limits)
    : limits_(limits), refusal_(std::move(candidates.refusal)) {
  const auto is_new = [&](const Algorithm& algorithm) {
    return std::ranges::none_of(
        trials_, [&](const Trial& trial) { return trial.algorithm.name == algorithm.name; });
  };
  for (Algorithm& algorithm : candidates.algorithms) {
    if (is_new(algorithm)) trials_.push_back({.algorithm = std::move(algorithm)});
  }
}

const std::optional<AlgorithmShortlist::Entry>& AlgorithmShortlist::attempt(Trial& trial) const {
  const Algorithm& algorithm = trial.algorithm;
  if (std::exchange(trial.done, true) || (limits_.deterministic && !algorithm.deterministic))
    return trial.entry;
  try {
    PlannedAlgorithm plan = algorithm.plan();
    if (plan.workspace_bytes > limits_.room) {
      trial.wanted_bytes = plan.workspace_bytes;
    } else {
      plan.task();
      trial.entry = {algorithm.name, algorithm.tensor_cores, std::move(plan)};
    }
  } catch (const Error& error) {
    trial.refusal =
        error.diagnoses().front().cause;  // If the GPU has failed, the next wait says so.
  }
  return trial.entry;
}

std::vector<AlgorithmShortlist::Entry> AlgorithmShortlist::first(std::size_t count) {
  std::vector<Entry> entries;
  for (const bool preferred : {true, false}) {
    for (Trial& trial : trials_) {
      if (entries.size() == count) return entries;
      if (preferred != (trial.algorithm.tensor_cores || !limits_.tensor_cores)) continue;
      if (const std::optional<Entry>& entry = attempt(trial)) entries.push_back(*entry);
    }
  }
  return entries;
}

std::optional<AlgorithmShortlist::Entry> AlgorithmShortlist::named(const std::string& name) {
  for (Trial& trial : trials_) {
    if (trial.algorithm.name == name) return attempt(trial);
  }
  return std::nullopt;
}

std::optional<AlgorithmShortlist::Entry> AlgorithmShortlist::library_default() {
  for (Trial& trial : trials_) {
    if (attempt(trial)) return trial.entry;
  }
  return std::nullopt;
}

Notice AlgorithmShortlist::obstacle(bool of_tensor_cores) const {
  std::int64_t least_bytes = 0;
  bool nondeterministic = false;
  std::string refusal = refusal_;
  for (const Trial& trial : trials_) {
    if (of_tensor_cores && !trial.algorithm.tensor_cores) continue;
    if (trial.wanted_bytes > 0 && (least_bytes == 0 || trial.wanted_bytes < least_bytes))
      least_bytes = trial.wanted_bytes;
    nondeterministic |= limits_.deterministic && !trial.algorithm.deterministic;
    if (refusal.empty()) refusal = trial.refusal;
  }
  if (least_bytes > 0) {
    return {.message = fmt::format("it needs a workspace of {}, and there is room for {}",
                                   format_bytes(least_bytes),
                                   format_bytes(std::max<std::int64_t>(limits_.room, 0))),
            .remedy =
                "leave it more memory: end what else uses the GPU, raise resources.memory, or "
                "lower train.micro_batch"};
  }
  if (!refusal.empty()) return {.message = refusal, .remedy = "try a newer version of the library"};
  if (nondeterministic) {
    return {.message = "its only such algorithms give other bytes on every run",
            .remedy = "set train.deterministic to false, if that does not matter"};
  }
  return {.message = "it has no such algorithm",
          .remedy =
              "try a newer version of the library, or units, filters and batches that are "
              "multiples of 8"};
}

std::vector<std::string> AlgorithmShortlist::refusals() const {
  std::vector<std::string> all;
  if (!refusal_.empty()) all.push_back(refusal_);
  for (const Trial& trial : trials_) {
    if (!trial.refusal.empty())
      all.push_back(fmt::format("{}: {}", trial.algorithm.name, trial.refusal));
  }
  return all;
}

}  // namespace gpurun::cuda
