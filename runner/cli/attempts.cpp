#include "runner/cli/attempts.h"

#include <csignal>
#include <utility>

#include "runner/cli/preparation.h"
#include "runner/launch/trainer_command.h"
#include "runner/plan/continuity.h"
#include "runner/supervise/restart.h"
#include "runner/supervise/retreat.h"

namespace gpurun {
namespace {

/// Hosts without workers are let go.
Attempt make_attempt(const Job& job, const Blueprint& blueprint, const Plan& plan,
                     Cluster& cluster) {
  LaunchSetting setting{.env = variables_of(job), .srun = cluster.srun()};
  std::vector<std::string> names;
  for (const PlannedHost& host : plan.hosts) {
    names.push_back(host.name);
    setting.sites.push_back(cluster.member(host.name).site);
  }
  cluster.release_all_but(names);
  std::vector<HostLaunch> launches = launch_commands(plan, setting);
  Attempt attempt{.launcher = plan.srun ? "srun" : "mpirun",
                  .assignment = make_assignment(job, blueprint, plan),
                  .recovery = job.recovery};
  for (const PlannedHost& host : plan.hosts) {
    Cluster::Member& member = cluster.member(host.name);
    Post post{.host = host,
              .agent = member.agent.get(),
              .launch = std::move(launches[attempt.posts.size()]),
              .sampling = {.environment = setting.env},
              .may_leave = member.address.way == HostAddress::Way::ssh && cluster.size() > 1};
    if (member.is_remote()) post.remote = member.supplied;
    for (const Gpu& gpu : plan.gpus(host.name)) post.sampling.uuids.push_back(gpu.uuid);
    attempt.posts.push_back(std::move(post));
  }
  return attempt;
}

/// New workers open the prepared data and the starting weights again. The cache may have been
/// deleted meanwhile, which is mended, or the files changed, which would make another experiment.
void renew_inputs(const Undertaking& run, std::optional<Blueprint>& renewed) {
  const std::filesystem::path& store = run.blueprint.dataset.store;
  std::error_code ignored;
  if (!std::filesystem::exists(store, ignored)) renewed = make_blueprint(run.job.experiment);
  const bool same_data = !renewed || (renewed->dataset.store == store &&
                                      renewed->dataset.fingerprint == run.record.data);
  if (same_data && record_of(run.blueprint).weights == run.record.weights) return;
  throw Error(Diagnosis{
      .fault = Fault::system,
      .where = run.job.experiment.places.of(same_data ? "model.weights" : "data"),
      .cause = "the workers cannot be started again, since this has changed during the run",
      .remedy = "put the earlier files back, and run the job again"});
}

/// Ends the waits between two attempts.
struct Stopped {
  int signal = 0;
};

void throw_if_stopped(const SignalQueue& signals) {
  for (const int signal : signals.take()) {
    if (signal != SIGTSTP) throw Stopped{signal};  // NOLINT(bugprone-std-exception-baseclass)
    SignalQueue::raise_with_default_action(signal);
  }
}

/// Starts new agents, and returns what their hosts offer now. With `test_gpus` those are tested
/// again, and the ones that have failed are left out.
Offer regroup(const Undertaking& run, Cluster& cluster, const Offer& earlier, const Plan& plan,
              const Ending& ending, bool test_gpus) {
  cluster.reconnect([&] { throw_if_stopped(run.signals); });
  if (test_gpus) request_survey_again(run.job, run.blueprint, cluster);
  cluster.supply(run.blueprint);
  Offer offer = earlier;
  cluster.update(offer);
  if (test_gpus) remember_failures(offer, earlier, plan, ending);
  return offer;
}

}  // namespace

Plan plan_attempt(const Job& job, const Blueprint& blueprint, const Offer& offer,
                  const std::optional<SoundCheckpoint>& checkpoint) {
  return checkpoint ? plan_to_resume(job, blueprint, offer, checkpoint->state)
                    : make_plan(job, blueprint, offer);
}

Ending make_attempts(const Undertaking& run, Cluster& cluster, Offer offer, Plan plan) {
  RestartPolicy policy(run.job.recovery.restarts);
  std::optional<SoundCheckpoint> checkpoint = run.checkpoints.newest();
  std::optional<Blueprint> renewed;  // Holds a store that had to be prepared again.
  while (true) {
    Attempt attempt = make_attempt(run.job, run.blueprint, plan, cluster);
    run.reporter.begin_at(checkpoint ? checkpoint->state : TrainingState{});
    if (checkpoint) attempt.checkpoint = std::move(checkpoint->bytes);
    Ending ending = supervise(attempt, run.signals, run.reporter);

    // A step down before the first step gives something up, so it needs no limit of its own.
    const std::optional<Offer> left = retreat(offer, plan, ending);
    ending.failure = name_devices(plan, ending);
    if (!left && !policy.allows(ending, run.checkpoints.newest_step())) return ending;
    renew_inputs(run, renewed);
    if (!left) run.reporter.restarting(ending.failure.front());
    if (ending.loss != Ending::Loss::none) {
      cluster.lose(ending.failure.front(), ending.loss == Ending::Loss::lasting);
    }
    try {
      offer =
          regroup(run, cluster, left ? *left : offer, plan, ending, !left && !plan.gpus().empty());
    } catch (const Stopped& stopped) {
      ending.signal = stopped.signal;
      return ending;
    }
    checkpoint = run.checkpoints.newest();
    plan = plan_attempt(run.job, run.blueprint, offer, checkpoint);
    run.reporter.replanned(plan);
  }
}

}  // namespace gpurun
