#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "trainer/data/dataset.h"

// A run goes on by the rules for data that it began with, and all trials of a sweep have the same.
namespace gpurun {

/// Those of the run or sweep in the folder, or of the sweep that it is a trial of. Nothing if no
/// data has been prepared for it, or its record cannot be read.
[[nodiscard]] std::optional<Rules> stored_rules(const std::filesystem::path& folder);

/// Returns `prepare(rules)`. The rules are those of `output`, if the job names one; or else of the
/// first of the `earlier` folders for which `takes_up(folder, prepared)`; or else the current ones.
template <typename Prepare, typename TakesUp>
auto prepare_by_earlier_rules(const std::filesystem::path& output,
                              const std::vector<std::filesystem::path>& earlier,
                              const Prepare& prepare, const TakesUp& takes_up) {
  if (!output.empty()) return prepare(stored_rules(output).value_or(Rules::current));
  if (std::ranges::count(earlier, Rules::first, stored_rules) == 0) return prepare(Rules::current);
  std::map<Rules, std::optional<decltype(prepare(Rules::current))>> tried;
  for (const std::filesystem::path& folder : earlier) {
    const std::optional<Rules> rules = stored_rules(folder);
    if (!rules) continue;
    const auto [place, is_new] = tried.try_emplace(*rules);
    auto& prepared = place->second;
    try {
      if (is_new) prepared = prepare(*rules);
    } catch (const Error&) {
      continue;  // It is no run of this job.
    }
    if (prepared && takes_up(folder, *prepared)) return std::move(*prepared);
  }
  auto& current = tried[Rules::current];
  return current ? std::move(*current) : prepare(Rules::current);
}

}  // namespace gpurun
