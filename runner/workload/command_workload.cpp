#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "runner/agent/command_messages.h"
#include "runner/job/stored_job.h"
#include "runner/launch/process_spec.h"
#include "runner/report/command_reporter.h"
#include "runner/runs/code_snapshot.h"
#include "runner/supervise/command_supervisor.h"
#include "runner/supervise/framework_errors.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/attempt_setup.h"
#include "runner/workload/command_check.h"
#include "runner/workload/survey.h"
#include "runner/workload/workload.h"

namespace gpurun {
namespace {

constexpr int kMostPortClashes = 3;

/// A job's `command`, or the script of `gpurun launch`: its ranks, its port and the other nodes.
class CommandWorkload final : public Workload {
 public:
  explicit CommandWorkload(RunContext& run)
      : run_(run),
        options_(run.request.launch.value_or(LaunchOptions{})),
        context_(options_.context) {
    context_.inherited = own_environment();
    // It is Slurm's warning of the time limit. But a batch script around `gpurun launch` is the
    // user's own, and so is the meaning of its signals.
    if (!run.request.launch && std::getenv("SLURM_JOB_ID") != nullptr) {
      options_.stop_signals.insert(SIGUSR1);
    }
    if (options_.rendezvous) rendezvous_.emplace(*options_.rendezvous);
  }

  RunRecord prepare() override { return {.program = record_to_run(run_.job, changes_)}; }

  SurveyRequest survey_request() const override { return command_survey(run_.job, !has_started_); }
  void judge_gpus(Hardware& hardware) const override { judge_gpus_for_command(run_.job, hardware); }

  void forecast_plan(const Hardware& hardware) override {
    plan_ = check_command(run_.job, run_.cluster(), hardware, options_.without_gpus);
    context_.ranks = ranks_of_whole_job(plan_);
  }

  void make_plan(const SignalQueue* /*signals*/) override {
    place_workers([] {});
    if (reporter_) reporter_->planned(plan_, context_.ranks);
    if (const int node = context_.ranks.first_node) run_.job.name += fmt::format("-node{}", node);
  }

  const Plan& plan() const override { return plan_; }
  GpusOnHosts planned_gpus() const override { return plan_.given_gpus(); }
  std::vector<int> signals() const override { return command_signals(options_.stop_signals); }
  bool passes_on(int signal) const override { return is_passed_on(signal, options_.stop_signals); }

  RunReporter& open_folder() override {
    const Job& job = run_.job;
    const std::filesystem::path folder = run_.folder().path();
    const StoredSummary* earlier = run_.earlier ? &run_.earlier->summary : nullptr;
    RunRecord record = run_.record;
    // The files that the run has written meanwhile do not become its inputs.
    if (earlier && earlier->workers > 0) record = read_record(folder).value_or(record);
    if (record.program) record.program->has_secrets = has_secrets(job);
    // The run now goes on with other code than that.
    if (earlier && job.command.snapshot.empty()) Snapshot::in(folder).remove();
    if (context_.run_id.empty()) context_.run_id = job.name + "-" + folder.filename().string();

    reporter_.emplace(run_.to_report(), std::move(record), options_.output, plan_, context_.ranks,
                      earlier);
    for (const Notice& change : changes_) reporter_->warn(change);
    return *reporter_;
  }

  AttemptResult attempt(const SignalQueue& signals) override {
    has_started_ = true;
    context_.run = run_.folder().path();
    if (const auto change = rendezvous_ ? rendezvous_->describe_change() : std::nullopt) {
      reporter_->warn(*change);
    }
    reporter_->starting(context_.restarts);
    AttemptResult result = supervise_command(command_attempt(), signals, *reporter_);
    // Between its reservation and the workers' start, a stranger may have bound the port by its
    // number. That is no fault of the program's, so it costs no restart. A port that stays taken is
    // its own.
    if (has_lost_port(result) && ++port_clashes_ <= kMostPortClashes) {
      result.retry = AttemptResult::Retry::free;
    } else if (result.regroup.empty()) {
      ++context_.restarts;
      // A node that came late has seen fewer failures than the job has had.
      if (rendezvous_ && context_.restarts > run_.job.recovery.restarts) {
        result.retry = AttemptResult::Retry::never;
      }
    }
    return result;
  }

  void replan(const SignalQueue& signals) override {
    const auto check = [&] {
      if (rendezvous_) reporter_->tick();  // `gpurun stop` ends a wait for other nodes too.
      throw_if_stopped(signals, [this](int signal) { return passes_on(signal); });
    };
    place_workers(check);
    check();
    reporter_->replanned(plan_, context_.ranks);
  }

 private:
  /// `check` is called while the other nodes are waited for.
  void place_workers(const std::function<void()>& check) {
    plan_ = check_command(run_.job, run_.cluster(), run_.hardware, options_.without_gpus);
    const int wish = std::exchange(options_.port, 0);
    const auto reserve_port = [&] {
      AgentLink& agent = *run_.cluster().member(plan_.hosts.front().name).agent;
      agent.send(ReservePort{wish});
      const int port = agent.receive<PortReserved>("looked for a port").port;
      if (wish == 0 || port == wish) return port;
      plan_.notices.push_back(
          {.cause = "port_taken",
           .message = fmt::format("port {} is in use, so MASTER_PORT is {}", wish, port)});
      return port;
    };
    if (rendezvous_) {
      context_.ranks = rendezvous_->assign_ranks(
          static_cast<int>(plan_.workers.size()), context_.restarts,
          {.reserve_port = reserve_port, .check = check, .tell = line_printer(run_.console)});
      return;
    }
    context_.ranks = ranks_of_whole_job(plan_);
    context_.ranks.port = reserve_port();
    if (!options_.address.empty()) context_.ranks.address = options_.address;
  }

  CommandAttempt command_attempt() {
    const Job& job = run_.job;
    CommandAttempt attempt{.hosts = attempt_hosts(job, plan_, run_.cluster()),
                           .recovery = job.recovery,
                           .names_hosts = plan_.names_hosts,
                           .stop_signals = options_.stop_signals,
                           .others = rendezvous_ ? &*rendezvous_ : nullptr};
    for (std::size_t i = 0; i < attempt.hosts.size(); ++i) {
      AttemptHost& host = attempt.hosts[i];
      const HostAddress::Transport way = run_.cluster().member(host.plan.name).address.way;
      const bool by_ssh = way == HostAddress::Transport::ssh;
      CommandLaunch launch = command_launch(job, plan_, i, by_ssh, context_);
      if (by_ssh && !job.command.snapshot.empty()) {
        launch.snapshot_files = Snapshot(job.command.snapshot).load();
      }
      if (way == HostAddress::Transport::local && input_) launch.input = input_.get();
      attempt.launches.push_back(std::move(launch));
      if (is_same_file(STDOUT_FILENO, STDERR_FILENO) && !options_.output.has_files()) {
        host.agent->send(JoinStreams{});
      }
      host.sampling.own = true;
      host.sampling.uuids.clear();
      for (const Gpu& gpu : plan_.devices[i].gpus) host.sampling.uuids.push_back(gpu.uuid);
    }
    return attempt;
  }

  /// Whether rank 0 has found `MASTER_PORT` taken, by the end of its log that the failure quotes.
  [[nodiscard]] bool has_lost_port(const AttemptResult& result) const {
    if (result.kind != kPortTaken || result.rank != 0) return false;
    const std::string& cause = result.failure.front().cause;
    return cause.find(std::to_string(context_.ranks.port), cause.find('\n')) != std::string::npos;
  }

  RunContext& run_;
  LaunchOptions options_;
  /// An agent's own standard input is its line to the supervisor, so it inherits this copy.
  Descriptor input_{::dup(STDIN_FILENO)};
  std::optional<Rendezvous> rendezvous_;
  std::vector<Notice> changes_;  ///< To the files that the run began with.
  CommandPlan plan_;
  CommandContext context_;
  std::optional<CommandReporter> reporter_;
  bool has_started_ = false;
  int port_clashes_ = 0;
};

}  // namespace

std::unique_ptr<Workload> command_workload(RunContext& run) {
  return std::make_unique<CommandWorkload>(run);
}

}  // namespace gpurun
