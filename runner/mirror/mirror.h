#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/launch/signal_queue.h"
#include "runner/report/console.h"
#include "runner/runs/resume.h"
#include "runner/sweep/sweep_folder.h"

namespace gpurun {

class Uploader;
struct MirroredRun;

/// A job's `checkpoint.mirror`, for one run or sweep. Without that key it does nothing, nor for a
/// trial, which its sweep copies. Its calls come in the order in which they stand.
class Mirror {
 public:
  /// Throws if the mirror needs rclone, and there is none. The job and the console must outlive it.
  Mirror(const Job& job, Console& console);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror();

  /// A line for a plan.
  [[nodiscard]] std::string describe() const;

  // As `find_earlier_run` and `find_earlier_sweep`; but if only the mirror has the one to take up,
  // these fetch its folder. They make a `SignalQueue` of their own, and may throw `Stopped`.
  [[nodiscard]] std::optional<EarlierRun> find_run(const RunRecord& record, RunMode mode,
                                                   const std::filesystem::path& runs = "runs");
  [[nodiscard]] std::optional<SweepFolder> find_sweep(const CheckedSweep& sweep, RunMode mode);

  /// Starts to copy the folder in the background, and says where to. It is locked, and clear of
  /// leftovers.
  void follow(const RunFolder& folder, bool quiet);
  /// It never waits.
  [[nodiscard]] std::vector<Notice> take_warnings();
  /// The run has written its last file. Waits for the mirror to have them all, and says how that
  /// went. `signal` is the one that has stopped the run, or 0; then the wait is `recovery.grace`.
  void finish(const SignalQueue& signals, int signal);
  /// The same for a run that had ended before, in case its last files never arrived.
  void catch_up(const RunFolder& folder);
  /// After that: "complete", "incomplete", or "none" for a job without a mirror.
  [[nodiscard]] std::string status() const;

 private:
  /// Which of the mirror's runs the command would take up.
  struct Wanted {
    RunMode mode;
    std::filesystem::path runs;
    /// Why a folder with those records is not the job's; empty if it is.
    std::function<std::string(const std::filesystem::path&)> difference;
    /// Whether the command goes on with such a run, or starts another after it.
    std::function<bool(const MirroredRun&)> goes_on;
    /// A local run that began without a look at the mirror, which only a further one replaces.
    std::string rival;
    std::int64_t rivals_step = -1;
  };

  [[nodiscard]] bool restore(const Wanted& wanted);
  [[nodiscard]] const MirroredRun* choose(const std::vector<MirroredRun>& runs,
                                          const Wanted& wanted);
  [[nodiscard]] std::string why_not(const MirroredRun& run, const Wanted& wanted) const;
  [[nodiscard]] std::string wait_for_uploads(const SignalQueue& signals, int signal);

  const Job& job_;
  Console& console_;
  std::string address_;  ///< Of NAME; empty if there is nothing to do.
  std::vector<Notice> warnings_;
  bool unchecked_ = false;
  bool restored_ = false;
  bool quiet_ = false;
  bool complete_ = false;
  std::optional<FolderHandle> folder_;
  std::unique_ptr<Uploader> uploader_;
};

}  // namespace gpurun
