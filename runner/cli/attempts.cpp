#include "runner/cli/attempts.h"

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
  while (true) {
    Attempt attempt = make_attempt(run.job, run.blueprint, plan, agent->greeting());
    run.reporter.begin_at(checkpoint ? checkpoint->state : TrainingState{});
    if (checkpoint) attempt.checkpoint = std::move(checkpoint->bytes);
    Ending ending = supervise(attempt, *agent, run.signals, run.reporter);

    // A step down before the first step gives something up, so it needs no limit of its own.
    std::optional<GpuOffer> left = retreat(offer, plan, ending);
    ending.failure = name_devices(plan, ending);
    if (!left && !policy.allows(ending, run.checkpoints.newest_step())) return ending;
    agent.emplace(local_agent_command());
    if (left) {
      offer = std::move(*left);
    } else {
      run.reporter.restarting(ending.failure.front());
      if (!plan.gpus().empty()) {
        offer = offer_after_failure(std::move(offer), survey_again(run.job, run.blueprint, *agent),
                                    plan, ending);
      }
    }
    checkpoint = run.checkpoints.newest();
    plan = plan_attempt(run.job, run.blueprint, agent->greeting().host, offer, checkpoint);
    run.reporter.replanned(plan);
  }
}

}  // namespace gpurun
