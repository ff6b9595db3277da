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
  while (true) {
    const bool is_live = RunFolder::is_live(folder.path());
    const std::vector<RunStatus> runs =
        is_live ? std::vector<RunStatus>() : find_runs(folder.path());
    on_poll();
    if (!runs.empty() && !runs.front().is_active()) return runs.front();
    if (!is_live && runs.empty()) {
      throw Error({Fault::invalid_job, folder.path().string(), "the run has been deleted"});
    }
    const bool is_queued = !runs.empty() && !runs.front().live;
    std::this_thread::sleep_for(is_queued ? kSlurmInterval : kFollowInterval);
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

int logs_command(const LogsArguments& arguments) {
  RunStatus run = runs_to_follow(arguments.run).back();
  const FolderHandle folder(run.folder);
  const std::optional<int> rank = arguments.rank;
  const auto refuse_rank = [&] {
    throw Error({Fault::invalid_job, "--rank",
                 fmt::format("{} has no log of a rank {}", run.folder.string(), *rank),
                 run.sweep ? "name one trial's folder"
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
  // All that there is of a batch job that has failed before gpurun began.
  if (!rank && !tail.is_open() && run.batch) LogTail(folder, "logs/slurm.log").print_news();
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
