#include "runner/agent/command_handler.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/core/clocks.h"
#include "common/core/version.h"
#include "runner/agent/resolve_command.h"
#include "runner/devices/system_file.h"
#include "runner/devices/topology.h"
#include "runner/launch/process_tree.h"

namespace gpurun {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kActivityEvery{500};

CommandChecked inspect(const CommandLaunch& launch) {
  CommandChecked inspected{.program = resolve_worker(launch, launch.workers.at(0)).words.front()};
  // A tmpfs without a limit has no blocks.
  if (struct statvfs volume{}; ::statvfs("/dev/shm", &volume) == 0 && volume.f_blocks > 0) {
    inspected.shared_memory = static_cast<std::int64_t>(volume.f_blocks * volume.f_frsize);
  }
  return inspected;
}

Snapshot snapshot_here(const CommandLaunch& launch, const std::filesystem::path& scratch) {
  Snapshot shared(launch.snapshot);
  if (launch.snapshot_files.empty() || shared.is_stored_from(launch.snapshot_files)) return shared;
  Snapshot own = Snapshot::in(scratch);
  own.store(launch.snapshot_files);
  return own;
}

struct Activity {
  std::int64_t cpu_ticks = 0;
  bool stopped = false;
};

Activity activity_of(pid_t worker) {
  std::vector<pid_t> family = descendants_of(worker);
  family.push_back(worker);
  Activity activity;
  for (const pid_t pid : family) {
    // The state, and from the twelfth on its own and its reaped children's times.
    const std::string text = stat_of(pid);
    const auto fields = split(text, ' ');
    if (fields.size() < 15) continue;
    activity.stopped = activity.stopped || fields[0] == "T";
    for (std::size_t i = 11; i < 15; ++i) {
      activity.cpu_ticks += leading_number(fields[i]).value_or(0);
    }
  }
  return activity;
}

}  // namespace

bool CommandHandler::accept(const Frame& frame) {
  if (frame.holds<CheckCommand>()) {
    outbox_.push_back(encode(inspect(decode<CheckCommand>(frame).launch)));
  } else if (frame.holds<ReservePort>()) {
    outbox_.push_back(encode(PortReserved{port_.emplace(decode<ReservePort>(frame).wish).port()}));
  } else if (frame.holds<Throttle>()) {
    throttled_ = decode<Throttle>(frame).holds;
  } else if (frame.holds<SendSignal>()) {
    send_signal(decode<SendSignal>(frame).signal, frame.rank);
  } else if (frame.holds<JoinStreams>()) {
    streams_joined_ = true;
  } else {
    return false;
  }
  return true;
}

void CommandHandler::send_signal(int signal, int rank) {
  if (rank == kNoRank) expect_stop();
  for (const Worker& worker : workers_) {
    const bool lives = !worker.child.status();
    if (lives && rank == worker.rank) ::kill(worker.child.pid(), signal);
    if (rank != kNoRank || !(lives || worker.end)) continue;
    ::kill(-worker.child.pid(), signal);
    ::kill(-worker.child.pid(), SIGCONT);  // One that is stopped would not hear it.
  }
}

void CommandHandler::start(const StartCommand& order) {
  const CommandLaunch& launch = order.launch;
  // A host that does not share the supervisor's files gets a run folder of its own, if it can.
  std::error_code ignored;
  std::filesystem::create_directories(launch.logs, ignored);
  const int input = launch.input.value_or(-1);
  if (input >= 0) ::fcntl(input, F_SETFD, FD_CLOEXEC);
  const EnvVariable& mark = orphan_killer_.emplace(scratch_).mark();
  if (!launch.snapshot.empty()) preloading_.emplace(snapshot_here(launch, scratch_));
  const std::vector<int> own_cpus = allowed_cpus();
  for (const ProcessSpec& planned : launch.workers) {
    ProcessSpec command = resolve_worker(launch, planned);
    if (preloading_) command = preloading_->applied_to(std::move(command));
    command.environment.push_back(mark);
    // A child inherits the mask, and so is bound before it allocates anything.
    if (!launch.cpus.empty()) bind_to(launch.cpus.at(workers_.size()));
    const Worker& worker = workers_.emplace_back(
        command, Child::Options{.input = input, .own_session = true, .folder = launch.workdir},
        !streams_joined_);
    outbox_.push_back(
        encode(Hello{.pid = worker.child.pid(), .version = std::string(version())}, worker.rank));
  }
  if (!launch.cpus.empty()) bind_to(own_cpus);
  if (order.activity) activity_due_ = Clock::now();
}

void CommandHandler::watch(std::vector<pollfd>& watched) const {
  if (throttled_) return;
  for (const Worker& worker : workers_) worker.child.watch(watched);
}

std::vector<Frame> CommandHandler::take_news() {
  if (!workers_.empty()) reap_orphans();
  for (Worker& worker : workers_) {
    // The group is looked at first, so that its last words are in the pipes by then.
    const bool emptied = worker.end && ::kill(-worker.child.pid(), 0) != 0;
    for (Frame& frame : worker.child.take_news(throttled_ && !emptied)) {
      if (frame.holds<Exited>()) {
        worker.end = std::move(frame);
      } else {
        outbox_.push_back(std::move(frame));
      }
    }
    if (worker.end && (emptied || !stopping_)) {
      outbox_.push_back(std::move(*worker.end));
      worker.end.reset();
    }
  }
  if (activity_due_ && Clock::now() >= *activity_due_) sample_activity();
  return std::exchange(outbox_, {});
}

void CommandHandler::sample_activity() {
  const auto before = cpu_time();
  for (Worker& worker : workers_) {
    if (worker.child.status()) continue;
    const Activity now = activity_of(worker.child.pid());
    const bool busy = std::exchange(worker.cpu_ticks, now.cpu_ticks) != now.cpu_ticks;
    outbox_.push_back(encode(WorkerActivity{.busy = busy, .stopped = now.stopped}, worker.rank));
  }
  // On a host with very many processes, looking takes no more than a fiftieth of a core.
  activity_due_ =
      Clock::now() + std::max<Clock::duration>(kActivityEvery, 50 * (cpu_time() - before));
}

/// A program that runs for weeks may leave this process any number of them.
void CommandHandler::reap_orphans() const {
  while (true) {
    siginfo_t ended{};
    if (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return;
    const auto is_it = [&](const Worker& worker) {
      return !worker.child.status() && worker.child.pid() == ended.si_pid;
    };
    if (std::ranges::any_of(workers_, is_it)) return;
    ::waitpid(ended.si_pid, nullptr, WNOHANG);
  }
}

}  // namespace gpurun
