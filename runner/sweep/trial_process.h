#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/core/clocks.h"
#include "runner/launch/child.h"
#include "runner/sweep/sweep_folder.h"
#include "runner/sweep/trial_results.h"

namespace gpurun {

/// The gpurun that runs one trial, as any other run. It dies with this process, and its agents then
/// end its workers.
class TrialProcess {
 public:
  struct End {
    TrialResult result;        ///< Its status is finished, stopped or failed.
    bool blames_slot = false;  ///< The trial might run on other devices.
  };

  /// `options` follow `gpurun run JOB --output RUN`.
  TrialProcess(TrialFiles files, const std::vector<std::string>& options,
               std::vector<EnvVariable> environment);

  void signal(int number) const;
  [[nodiscard]] double seconds() const { return began_.seconds(); }
  /// What its summary says, if it has written a new one since the last call.
  [[nodiscard]] std::optional<TrialResult> news();
  /// Nothing while it runs. Never waits.
  [[nodiscard]] std::optional<End> end();

 private:
  [[nodiscard]] Notice error_from_log(const ExitStatus& status) const;

  TrialFiles files_;
  Stopwatch began_;
  std::filesystem::file_time_type summary_before_;
  std::filesystem::file_time_type summary_seen_ = summary_before_;
  std::int64_t log_start_ = 0;
  std::optional<Child> child_;
};

}  // namespace gpurun
