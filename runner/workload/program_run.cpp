#include "runner/workload/program_run.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "common/core/stopwatch.h"
#include "runner/agent/program_messages.h"
#include "runner/job/stored_job.h"
#include "runner/launch/environment.h"
#include "runner/report/program_reporter.h"
#include "runner/runs/earlier_run.h"
#include "runner/runs/job_snapshot.h"
#include "runner/supervise/known_failures.h"
#include "runner/supervise/restart.h"
#include "runner/workload/grouping.h"
#include "runner/workload/preparation.h"
#include "runner/workload/program_check.h"
#include "runner/workload/recall.h"

namespace gpurun {
namespace {

constexpr int kMostPortClashes = 3;

/// The hosts, the other nodes and the attempts of one command.
class ProgramRun {
 public:
  ProgramRun(const Job& job, const ProgramRequest& request, Console& console)
      : job_(job),
        options_(request.launch.value_or(LaunchOptions{})),
        tell_(teller_for(console)),
        cluster_(job, tell_, request.launch ? this_host_alone() : list_hosts_of(job)),
        setting_(options_.setting),
        policy_(job.recovery.restarts) {
    setting_.inherited = own_environment();
    // It is Slurm's warning of the time limit. But a batch script around `gpurun launch` is the
    // user's own, and so is the meaning of its signals.
    if (!request.launch && std::getenv("SLURM_JOB_ID") != nullptr) {
      options_.stop_signals.insert(SIGUSR1);
    }
    if (options_.rendezvous) meeting_.emplace(*options_.rendezvous);
    survey_for_program(job, cluster_, hardware_);
    plan_ = check_program(job, cluster_, hardware_, options_.without_gpus);
    take_seat([] {});
  }

  [[nodiscard]] const CheckedPlan& plan() const { return plan_; }
  [[nodiscard]] const Seat& seat() const { return setting_.seat; }
  [[nodiscard]] const LaunchOptions& options() const { return options_; }

  /// Starts the workers, each time with new agents, until they come to an end that a restart may
  /// not mend.
  ProgramResult make_attempts(const RunFolder& folder, const SignalQueue& signals,
                              ProgramReporter& reporter) {
    if (setting_.run_id.empty()) {
      setting_.run_id = job_.name + "-" + folder.path().filename().string();
    }
    while (true) {
      setting_.run = folder.path();
      reporter.starting(setting_.restarts);
      ProgramResult ending = supervise_program(make_attempt(), signals, reporter);
      if (ending.signal != 0 || !ending.failure || !allows_restart(*ending.failure, ending.loss)) {
        return ending;
      }
      reporter.restarting(*ending.failure);
      if (ending.loss != AttemptResult::Loss::none) {
        cluster_.lose(ending.failure->diagnosis, ending.loss == AttemptResult::Loss::lasting);
      }
      try {
        const auto is_the_programs = [&](int signal) {
          return is_passed_on(signal, options_.stop_signals);
        };
        regroup([&] { throw_if_stopped(signals, is_the_programs); });
      } catch (const Stopped& stopped) {
        return {.signal = stopped.signal};
      }
      reporter.replanned(plan_, setting_.seat);
    }
  }

 private:
  void take_seat(const std::function<void()>& check) {
    const int wish = std::exchange(options_.port, 0);
    const auto reserve_port = [&] {
      const int port = cluster_.member(plan_.hosts.front().name).agent->reserve_port(wish);
      if (wish == 0 || port == wish) return port;
      plan_.notices.push_back(
          {.cause = "port_taken",
           .message = fmt::format("port {} is in use, so MASTER_PORT is {}", wish, port)});
      return port;
    };
    if (meeting_) {
      setting_.seat = meeting_->seat(static_cast<int>(plan_.workers.size()),
                                     {.reserve_port = reserve_port, .check = check, .tell = tell_});
      return;
    }
    setting_.seat = sole_seat(plan_);
    setting_.seat.port = reserve_port();
    if (!options_.address.empty()) setting_.seat.address = options_.address;
  }

  ProgramAttempt make_attempt() {
    ProgramAttempt attempt{.posts = make_posts(job_, plan_, cluster_),
                           .recovery = job_.recovery,
                           .names_hosts = plan_.names_hosts,
                           .stop_signals = options_.stop_signals,
                           .others = meeting_ ? &*meeting_ : nullptr};
    for (std::size_t i = 0; i < attempt.posts.size(); ++i) {
      const HostAddress::Way way = cluster_.member(plan_.hosts[i].name).address.way;
      attempt.launches.push_back(
          program_launch(job_, plan_, i, way == HostAddress::Way::ssh, setting_));
      if (way == HostAddress::Way::ssh && !job_.command.snapshot.empty()) {
        attempt.launches.back().snapshot_files = Snapshot(job_.command.snapshot).load();
      }
      if (way == HostAddress::Way::local && input_) attempt.launches.back().input = input_.get();
      if (is_one_place(STDOUT_FILENO, STDERR_FILENO) && !options_.routes.has_files()) {
        attempt.posts[i].agent->channel().send(encode(JoinStreams{}));
      }
      SampleRequest& sampling = attempt.posts[i].sampling;
      sampling.own = true;
      sampling.uuids.clear();
      for (const Gpu& gpu : plan_.devices[i].gpus) sampling.uuids.push_back(gpu.uuid);
    }
    return attempt;
  }

  bool allows_restart(const ProgramFailure& failure, AttemptResult::Loss loss) {
    if (failure.lasting) return false;
    // Between the claim and the program's start, a stranger may have bound the port by its number.
    // That is no fault of the program's, so it costs no restart. A port that stays taken is its
    // own.
    if (failure.kind == kPortTaken && failure.rank == 0 && names_port(failure) &&
        ++port_clashes_ <= kMostPortClashes) {
      return true;
    }
    if (!policy_.allows({.failure = {failure.diagnosis}, .loss = loss}, 0)) return false;
    ++setting_.restarts;
    return true;
  }

  [[nodiscard]] bool names_port(const ProgramFailure& failure) const {
    const std::string& cause = failure.diagnosis.cause;
    return cause.find(std::to_string(setting_.seat.port), cause.find('\n')) != std::string::npos;
  }

  void regroup(const std::function<void()>& check) {
    cluster_.reconnect(check);
    const Hardware earlier = hardware_;
    if (plan_.workers.front().gpu) {
      survey_for_program(job_, cluster_, hardware_);
      remember_failures(hardware_, earlier, plan_, {.failure = {Diagnosis{}}});
    } else {
      cluster_.update(hardware_);
    }
    plan_ = check_program(job_, cluster_, hardware_, options_.without_gpus);
    take_seat(check);
    check();
  }

  const Job& job_;
  LaunchOptions options_;
  Cluster::Teller tell_;
  /// An agent's own standard input is its line to the supervisor, so it inherits this copy.
  Descriptor input_{::dup(STDIN_FILENO)};
  Cluster cluster_;
  std::optional<Rendezvous> meeting_;
  Hardware hardware_;
  CheckedPlan plan_;
  ProgramSetting setting_;
  RestartPolicy policy_;
  int port_clashes_ = 0;
};

}  // namespace

int run_program(Job job, const ProgramRequest& request, Console& console) {
  const Stopwatch began;
  const std::filesystem::path runs = request.launch.value_or(LaunchOptions{}).runs;
  std::vector<Notice> changes;
  RunRecord record{.program = record_to_run(job, changes)};
  std::optional<EarlierRun> earlier;
  // Where there are several nodes, the folder's name depends on this one's rank.
  if (!request.launch) earlier = find_earlier_run(job, record, request.mode, runs);
  if (earlier && earlier->is_over()) return recall(*earlier, console);

  // Everything that can refuse the job comes before its folder is made.
  ProgramRun run(job, request, console);
  if (run.seat().first_node > 0) job.name += fmt::format("-node{}", run.seat().first_node);
  if (request.launch) earlier = find_earlier_run(job, record, request.mode, runs);

  std::optional<SignalQueue> signals(std::in_place, program_signals(run.options().stop_signals));
  const RunFolder folder =
      earlier ? std::move(earlier->folder) : RunFolder::claim(job.name, job.output, runs);
  clear_leftovers(folder);
  // The files that the run has written meanwhile do not become its inputs.
  if (earlier && earlier->summary.workers > 0) record = read_record(folder.path()).value_or(record);
  if (record.program) record.program->has_secrets = has_secrets(job);
  // The run now goes on with other code than that.
  if (earlier && job.command.snapshot.empty()) Snapshot::in(folder.path()).remove();
  ProgramReporter reporter({.job = job,
                            .folder = folder.place(),
                            .record = std::move(record),
                            .began = began,
                            .command = request.command,
                            .quiet = request.quiet,
                            .routes = run.options().routes},
                           run.plan(), run.seat(), earlier ? &earlier->summary : nullptr, console);
  for (const Notice& change : changes) reporter.warn(change);
  try {
    reporter.record(run.make_attempts(folder, *signals, reporter));
  } catch (const Error& error) {
    reporter.record({.failure = ProgramFailure{.diagnosis = error.diagnoses().front(),
                                               .kind = std::string(name_of(error.fault())),
                                               .code = exit_code(error.fault())}});
  }
  signals.reset();  // Ctrl-C must be able to end the wait for a reader of the output.
  return reporter.conclude();
}

}  // namespace gpurun
