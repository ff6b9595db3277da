#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <functional>
#include <thread>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/descriptor.h"
#include "common/core/paths.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/job/run_folder.h"
#include "runner/runs/run_files.h"
#include "runner/runs/run_status.h"

// `gpurun logs` and `gpurun wait`. They read only the run's folder, and so work from any login and
// any host that has it.
namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kFollowInterval{50};
/// Slurm's controller serves everybody.
constexpr std::chrono::seconds kSlurmInterval{3};
constexpr double kSlurmSilenceSeconds = 60;

/// The runs of that place that have not ended, or else its newest.
std::vector<RunStatus> runs_to_follow(const std::string& word) {
  const fs::path place = resolve_run_argument(word);
  std::vector<RunStatus> active = place == word ? find_runs(place) : std::vector<RunStatus>();
  std::erase_if(active, std::not_fn(&RunStatus::is_active));
  if (!active.empty()) return active;
  if (std::optional<RunStatus> newest = find_newest_run(place)) return {std::move(*newest)};
  throw Error({Fault::invalid_job, word, "this folder holds no run",
               "name one run's folder; `gpurun status` lists them"});
}

/// Returns the run as it has ended. That takes as long as the run does, which the user has asked
/// for.
RunStatus follow_to_end(const FolderHandle& folder, const std::function<void()>& on_poll) {
  for (Stopwatch since_news;;) {
    if (RunFolder::is_live(folder.path())) {
      on_poll();
      std::this_thread::sleep_for(kFollowInterval);
      since_news = {};
      continue;
    }
    const std::vector<RunStatus> runs = find_runs(folder.path());
    if (runs.empty()) throw Error({Fault::invalid_job, folder.path().string(), "the run is gone"});
    const RunStatus& run = runs.front();
    on_poll();
    const bool may_be_queued = run.batch && run.batch->state == BatchJob::State::unknown &&
                               run.summary.status != "finished" && run.summary.status != "failed";
    if (!run.is_active() && !may_be_queued) return run;
    if (run.is_active()) since_news = {};
    if (since_news.seconds() > kSlurmSilenceSeconds) {
      throw Error({Fault::system, run.folder.string(),
                   "Slurm does not say whether the run's batch job is over",
                   "try again where `squeue` works"});
    }
    if (!run.live) std::this_thread::sleep_for(kSlurmInterval);
  }
}

/// Prints what has been added to a file that may not be there yet.
class LogTail {
 public:
  LogTail(FolderHandle folder, std::string name)
      : folder_(std::move(folder)), name_(std::move(name)) {}

  [[nodiscard]] bool is_open() const { return static_cast<bool>(file_); }

  void print_news() {
    const fs::path path = folder_.path() / name_;
    if (!file_) file_ = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_ && errno != ENOENT) throw_errno(path.string(), "read it", Fault::invalid_job);
    std::string piece(std::size_t{1} << 16U, '\0');
    for (ssize_t count = 0;
         file_ && (count = ::read(file_.get(), piece.data(), piece.size())) > 0;) {
      print_result({piece.data(), static_cast<std::size_t>(count)});
    }
  }

 private:
  FolderHandle folder_;
  std::string name_;
  Descriptor file_;
};

/// As in `gpurun logs -f RUN | head`.
void exit_if_unread() {
  pollfd output{.fd = STDOUT_FILENO};
  if (::poll(&output, 1, 0) > 0) ::_exit(128 + SIGPIPE);
}

}  // namespace

int logs_command(const LogsArguments& arguments, Console& console) {
  RunStatus run = runs_to_follow(arguments.run).back();
  const FolderHandle folder(run.folder);
  const std::optional<int> rank = arguments.rank;
  const auto refuse_rank = [&] {
    throw Error({Fault::invalid_job, "--rank",
                 fmt::format("{} has no log of a rank {}", run.folder.string(), *rank),
                 run.sweep ? "name one " + run.sweep->noun() + "'s folder"
                           : "ranks count from 0; `gpurun status` gives their number"});
  };
  const std::string name = rank ? fmt::format("logs/rank-{}.log", *rank) : run_files::kLog;
  // A worker that has printed nothing may have no log, and a run that waits has no workers.
  const auto lacks_rank = [&] {
    const bool is_planned = run.summary.workers > 0 || !run.is_active();
    return rank && !path_exists(folder.path() / name) &&
           (*rank < 0 || run.sweep || (is_planned && *rank >= run.summary.workers));
  };
  if (lacks_rank()) refuse_rank();

  LogTail tail(folder, name);
  tail.print_news();
  if (arguments.follow) {
    run = follow_to_end(folder, [&] {
      tail.print_news();
      exit_if_unread();
    });
    if (lacks_rank()) refuse_rank();
  }
  if (!rank && !tail.is_open()) {
    // All that there is of a batch job that has failed before gpurun began.
    LogTail(folder, "logs/slurm.log").print_news();
    if (!run.batch)
      console.print("This run has kept no messages; --rank 0 prints its first worker's.\n");
  }
  return arguments.follow ? run.exit_code() : 0;
}

int wait_command(const std::vector<std::string>& runs, Console& console) {
  // All names are looked up first: one may be wrong, and `latest` moves on.
  std::vector<FolderHandle> folders;
  for (const std::string& word : runs) {
    for (const RunStatus& run : runs_to_follow(word)) folders.emplace_back(run.folder);
  }
  int code = 0;
  for (const FolderHandle& folder : folders) {
    const RunStatus run = follow_to_end(folder, [] {});
    console.print(
        fmt::format("{}: {}\n", escape(display_path(run.folder).string()), run.summary.status));
    if (code == 0) code = run.exit_code();
  }
  return code;
}

}  // namespace gpurun
