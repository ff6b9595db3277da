#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/agent/scratch_folder.h"
#include "runner/mirror/mirror.h"
#include "runner/mirror/restore.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/supervise/stop_signals.h"

// The part of `Mirror` that chooses a run to resume, by the rules that hold for local folders.
namespace gpurun {
namespace {

namespace fs = std::filesystem;

bool is_finished(const MirroredRun& run) {
  return run.own()->copy.kind == MirrorCopy::Kind::finished;
}

/// The folder into which a run is fetched. One that stays empty is removed again.
class LandingFolder {
 public:
  LandingFolder(const Job& job, const fs::path& runs)
      : series_(runs / job.name),
        is_own_(!path_exists(job.output)),
        folder_(RunFolder::create(job.name, job.output.empty() ? unused() : job.output, runs)) {
    clear_leftovers(folder_);
  }
  LandingFolder(const LandingFolder&) = delete;
  LandingFolder& operator=(const LandingFolder&) = delete;
  ~LandingFolder() {
    const fs::path path = folder_.path();
    if (list_folder(path).size() > 1) return;
    std::error_code ignored;
    fs::remove(path / ".lock", ignored);
    if (is_own_) fs::remove(path, ignored);
    RunFolder::relink_latest(series_);
  }

  [[nodiscard]] const FolderHandle& place() const { return folder_.place(); }

 private:
  /// The numbered folder that a fetch was killed in, if there is one.
  [[nodiscard]] fs::path unused() const {
    const std::vector<fs::path> folders = RunFolder::numbered(series_);
    try {
      if (!folders.empty()) RunFolder::check(folders.front());
      return folders.empty() ? "" : folders.front();
    } catch (const Error&) {
      return "";
    }
  }

  fs::path series_;
  bool is_own_;
  RunFolder folder_;
};

/// Returns `read()`, with a signal that has ended rclone as an error like any other.
template <typename Read>
auto unless_cut(const SignalQueue& signals, const Read& read) {
  try {
    return read();
  } catch (const TransferCut&) {
    throw_if_stopped(signals);
    throw Error({.fault = Fault::system, .cause = "rclone was killed"});
  }
}

}  // namespace

std::optional<EarlierRun> Mirror::find_run(const RunRecord& record, RunMode mode,
                                           const fs::path& runs) {
  std::optional<EarlierRun> here = find_earlier_run(job_, record, mode, runs);
  Wanted wanted{.mode = mode,
                .runs = runs,
                .difference =
                    [&](const fs::path& folder) {
                      const std::optional<RunRecord> earlier = try_read_record(folder);
                      return earlier ? difference(*earlier, record)
                                     : "it is no single run of this release";
                    },
                .goes_on =
                    [&](const MirroredRun& run) {
                      return mode == RunMode::resume || !job_.output.empty() ||
                             (!is_finished(run) && run.steps() <= record.total_steps);
                    }};
  if (here) {
    const std::optional<MirrorLink> link = MirrorLink::read(here->folder.path());
    if (!link || !link->unchecked || here->next != EarlierRun::Next::resume) return here;
    wanted.rival = link->run;
    wanted.rivals_step = CheckpointFolder(here->folder.path()).newest_step();
  }
  return restore(wanted) ? find_earlier_run(job_, record, mode, runs) : std::move(here);
}

std::optional<SweepFolder> Mirror::find_sweep(const CheckedSweep& sweep, RunMode mode) {
  if (std::optional<SweepFolder> here = find_earlier_sweep(sweep, mode)) return here;
  const RunMode rules = job_.output.empty() ? mode : RunMode::resume;
  const Wanted wanted{
      .mode = mode,
      .runs = "runs",
      .difference =
          [&](const fs::path& folder) {
            return would_resume(folder, sweep, rules) ? "" : "it has no trial of this sweep";
          },
      .goes_on = [](const MirroredRun& /*run*/) { return true; }};
  return restore(wanted) ? find_earlier_sweep(sweep, mode) : std::nullopt;
}

/// Whether a folder has been fetched.
bool Mirror::restore(const Wanted& wanted) {
  if (address_.empty() || wanted.mode == RunMode::fresh) return false;
  const SignalQueue signals({SIGINT, SIGTERM});
  const Stopwatch waited;
  bool has_spoken = false;
  MirrorReader reader(address_, [&] {
    throw_if_stopped(signals);
    if (waited.seconds() > 2 && !std::exchange(has_spoken, true))
      console_.print("Looking for a run to resume in the mirror " + escape(address_) + '\n');
  });
  const std::string check =
      is_remote(address_) ? "check the remote with `rclone lsd`" : "check that folder and its disk";
  const auto refuse = [&](const std::string& what, const Error& error) {
    return Error({Fault::missing_resource, address_,
                  fmt::format("{}: {}", what, with_place(error.diagnoses().front())),
                  check + ", or start a new run with --fresh"});
  };
  std::vector<MirroredRun> runs;
  try {
    runs = unless_cut(signals, [&] { return reader.runs(); });
  } catch (const Error& error) {
    if (!wanted.rival.empty()) return false;
    if (wanted.mode == RunMode::resume) throw refuse("cannot look for a run to resume", error);
    unchecked_ = true;
    warnings_.push_back(
        {.cause = "mirror_unread",
         .message = fmt::format("cannot look in the mirror {} for a run to resume: {}; a new run "
                                "starts, and overwrites nothing there",
                                address_, with_place(error.diagnoses().front())),
         .remedy = check + "; with --resume, gpurun exits in this case"});
    return false;
  }
  unchecked_ = runs.empty();
  const MirroredRun* run = choose(runs, wanted);
  if (run == nullptr || run->steps() <= wanted.rivals_step) return false;
  if (!wanted.rival.empty() && !job_.output.empty()) {
    warnings_.push_back(
        {.cause = "mirror_ahead",
         .message = fmt::format("the mirror has an earlier run of this job at step {}, which is "
                                "further than this one",
                                format_count(run->steps())),
         .remedy = "to go on from there, stop the run, remove its folder and run it again"});
    return false;
  }

  warnings_.insert(warnings_.end(), run->damage.begin(), run->damage.end());
  has_spoken = true;
  const LandingFolder folder(job_, wanted.runs);
  console_.print(fmt::format("Fetching {} from the mirror {}\n",
                             escape(display_path(folder.place().path()).string()),
                             escape(address_below(address_, run->name))));
  try {
    restored_ = unless_cut(signals, [&] { return reader.fetch(*run, folder.place(), warnings_); });
  } catch (const Error& error) {
    throw refuse("cannot fetch the run to resume", error);
  }
  if (!restored_) console_.print("It has no whole copy, so a new run starts.\n");
  return restored_;
}

/// Machines with other experiments may share the mirror, so it is the newest of this experiment
/// that counts, and not the newest of all.
const MirroredRun* Mirror::choose(const std::vector<MirroredRun>& runs, const Wanted& wanted) {
  std::vector<std::string> here;
  for (const fs::path& folder : RunFolder::numbered(wanted.runs / job_.name)) {
    if (const std::optional<MirrorLink> link = MirrorLink::read(folder)) here.push_back(link->run);
  }
  const MirroredRun* chosen = nullptr;
  std::string passed_over;
  for (const MirroredRun& run : runs) {
    // Names begin with the time, and later runs knew of the rival.
    if (!wanted.rival.empty() && run.name >= wanted.rival) continue;
    if (run.own() == nullptr) {
      warnings_.insert(warnings_.end(), run.damage.begin(), run.damage.end());
      continue;
    }
    // Such a run is live, or was passed over for a reason that its folder gives.
    const bool is_here = std::ranges::count(here, run.name) > 0;
    if (const std::string reason = why_not(run, wanted); !reason.empty()) {
      if (&run != &runs.front() || is_here || is_finished(run)) continue;
      passed_over =
          fmt::format("Not resuming {}, which has done {}: {}.", address_below(address_, run.name),
                      pluralize(run.steps(), "step"), reason);
      continue;
    }
    if (is_here || !wanted.goes_on(run)) return chosen;
    if (chosen == nullptr || run.steps() > chosen->steps()) chosen = &run;
    if (!run.own()->manifest.unchecked) break;
  }
  if (chosen == nullptr && wanted.rival.empty() && !passed_over.empty())
    console_.print(escape(passed_over) + '\n');
  return chosen;
}

std::string Mirror::why_not(const MirroredRun& run, const Wanted& wanted) const {
  const RunPlace& its = run.own()->manifest.place;
  const RunPlace own = RunPlace::of(RunFolder::next(job_.name, job_.output), false);
  if (job_.output.empty() ? !its.numbered
                          : its.absolute != own.absolute && its.relative != own.relative) {
    return "its folder was " + its.relative;
  }
  const ScratchFolder scratch;
  run.write_records(scratch.path() / "run");
  return wanted.difference(scratch.path() / "run");
}

}  // namespace gpurun
