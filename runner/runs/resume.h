#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "runner/job/job.h"
#include "runner/job/run_folder.h"
#include "runner/runs/run_mode.h"
#include "runner/runs/run_record.h"
#include "runner/runs/stored_summary.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// A run of the same experiment, which this command takes up instead of starting another.
struct EarlierRun {
  enum class Next {
    resume,        ///< It is unfinished.
    extend,        ///< It is finished, but the job is now longer.
    nothing,       ///< It is finished.
    repeat_error,  ///< It failed in a way that would only recur.
  };
  RunFolder folder;
  StoredSummary summary;
  Next next = Next::resume;
  std::vector<Notice> warnings;  ///< Of how the result will differ from an unbroken run's.

  [[nodiscard]] bool is_over() const { return next == Next::nothing || next == Next::repeat_error; }
};

/// Throws if `job.output` can neither hold a new run nor be taken up. It creates nothing, so that
/// a run or a plan can fail before the data is prepared.
void check_output(const Job& job, RunMode mode);

/// Finds and locks the run to take up, if there is one. Throws if the mode allows no new run and
/// the earlier one is live, or is another experiment in `job.output`.
[[nodiscard]] std::optional<EarlierRun> find_earlier_run(
    const Job& job, const RunRecord& record, RunMode mode,
    const std::filesystem::path& runs = "runs");

/// The numbered folders that `find_earlier_run` looks at, in its order.
[[nodiscard]] std::vector<std::filesystem::path> runs_to_consider(
    const Job& job, RunMode mode, const std::filesystem::path& runs = "runs");

/// Whether it would choose that one. This locks nothing.
[[nodiscard]] bool would_resume(const std::filesystem::path& folder, const RunRecord& record,
                                RunMode mode);

/// Why the job's newest run is passed over, if it is unfinished and has work in it; else empty.
[[nodiscard]] std::string why_not_resumed(const Job& job, const RunRecord& record,
                                          const std::filesystem::path& runs = "runs");

/// Copies the run's model and summary, if it has a model, to new names that hold its step count.
void keep_result(const EarlierRun& run);
void keep_result(const std::filesystem::path& folder, std::int64_t steps);

/// Removes what an earlier process has left in a folder that is now held: half-written files, and a
/// request to stop.
void clear_leftovers(const RunFolder& folder);

// A run goes on by the rules for data that it began with, and all trials of a sweep have the same.

/// Those of the run or sweep in the folder, or of the sweep that it is a trial of. Nothing if no
/// data has been prepared for it, or its record cannot be read.
[[nodiscard]] std::optional<PreprocessingRules> stored_rules(const std::filesystem::path& folder);

/// Returns `prepare(rules)`. The rules are those of `output`, if the job names one; or else of the
/// first of the `earlier` folders for which `resumes_it(folder, prepared)`; or else the current
/// ones.
template <typename Prepare, typename TakesUp>
auto prepare_by_stored_rules(const std::filesystem::path& output,
                             const std::vector<std::filesystem::path>& earlier,
                             const Prepare& prepare, const TakesUp& resumes_it) {
  if (!output.empty()) return prepare(stored_rules(output).value_or(PreprocessingRules::current));
  const auto is_older = [](const std::filesystem::path& folder) {
    return stored_rules(folder).value_or(PreprocessingRules::current) !=
           PreprocessingRules::current;
  };
  if (std::ranges::none_of(earlier, is_older)) return prepare(PreprocessingRules::current);
  std::map<PreprocessingRules, std::optional<decltype(prepare(PreprocessingRules::current))>> tried;
  for (const std::filesystem::path& folder : earlier) {
    const std::optional<PreprocessingRules> rules = stored_rules(folder);
    if (!rules) continue;
    const auto [place, is_new] = tried.try_emplace(*rules);
    auto& prepared = place->second;
    try {
      if (is_new) prepared = prepare(*rules);
    } catch (const Error&) {
      continue;  // It is no run of this job.
    }
    if (prepared && resumes_it(folder, *prepared)) return std::move(*prepared);
  }
  auto& current = tried[PreprocessingRules::current];
  return current ? std::move(*current) : prepare(PreprocessingRules::current);
}

}  // namespace gpurun
