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

Attempt make_attempt(const Job& job, const Blueprint& blueprint, const Plan& plan,
                     const Greeting& greeting) {
  Attempt attempt{.command = trainer_command(plan, greeting.host, greeting.site, job.env),
                  .assignment = make_assignment(job, blueprint, plan),
                  .recovery = job.recovery,
                  .sampling = {.environment = variables_of(job)}};
  for (const Gpu& gpu : plan.gpus()) attempt.sampling.uuids.push_back(gpu.uuid);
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

/// Tests the GPUs again. A stop signal cuts that short, and is noted in `ending`.
std::optional<GpuSurvey> survey_unless_stopped(const Undertaking& run, AgentLink& agent,
                                               Ending& ending) {
  request_survey_again(run.job, run.blueprint, agent);
  const bool done = agent.await_survey([&] {
    for (const int signal : run.signals.take()) {
      if (signal == SIGTSTP) {
        SignalQueue::raise_with_default_action(signal);
      } else {
        ending.signal = signal;
      }
    }
    return ending.signal != 0;
  });
  return done ? std::optional(agent.survey()) : std::nullopt;
}

}  // namespace

Plan plan_attempt(const Job& job, const Blueprint& blueprint, const Host& host,
                  const GpuOffer& offer, const std::optional<SoundCheckpoint>& checkpoint) {
  return checkpoint ? plan_to_resume(job, blueprint, host, offer, checkpoint->state)
                    : make_plan(job, blueprint, host, offer);
}

Ending make_attempts(const Undertaking& run, std::optional<AgentLink>& agent, GpuOffer offer,
                     Plan plan) {
  ensure(agent.has_value(), "the first attempt has its agent");
  RestartPolicy policy(run.job.recovery.restarts);
  std::optional<SoundCheckpoint> checkpoint = run.checkpoints.newest();
  std::optional<Blueprint> renewed;  // Holds a store that had to be prepared again.
  while (true) {
    Attempt attempt = make_attempt(run.job, run.blueprint, plan, agent->greeting());
    run.reporter.begin_at(checkpoint ? checkpoint->state : TrainingState{});
    if (checkpoint) attempt.checkpoint = std::move(checkpoint->bytes);
    Ending ending = supervise(attempt, *agent, run.signals, run.reporter);

    // A step down before the first step gives something up, so it needs no limit of its own.
    std::optional<GpuOffer> left = retreat(offer, plan, ending);
    ending.failure = name_devices(plan, ending);
    if (!left && !policy.allows(ending, run.checkpoints.newest_step())) return ending;
    renew_inputs(run, renewed);
    agent.emplace(local_agent_command());
    if (left) {
      offer = std::move(*left);
    } else {
      run.reporter.restarting(ending.failure.front());
      if (!plan.gpus().empty()) {
        std::optional<GpuSurvey> survey = survey_unless_stopped(run, *agent, ending);
        if (!survey) return ending;
        offer = offer_after_failure(std::move(offer), std::move(*survey), plan, ending);
      }
    }
    checkpoint = run.checkpoints.newest();
    plan = plan_attempt(run.job, run.blueprint, agent->greeting().host, offer, checkpoint);
    run.reporter.replanned(plan);
  }
}

}  // namespace gpurun
