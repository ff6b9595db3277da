#include <unistd.h>

#include <optional>
#include <utility>

#include "runner/cli/commands.h"
#include "runner/cli/preparation.h"
#include "runner/job/job.h"
#include "runner/job/run_folder.h"
#include "runner/launch/trainer_command.h"
#include "runner/plan/plan.h"
#include "runner/report/run_reporter.h"
#include "runner/supervise/retreat.h"
#include "runner/supervise/supervisor.h"
#include "trainer/model/blueprint.h"

namespace gpurun {
namespace {

void require_trainer(const Site& site) {
  if (::access(site.trainer().c_str(), X_OK) == 0) return;
  throw Error(Diagnosis{.fault = Fault::missing_resource,
                        .where = site.trainer().string(),
                        .cause = "gpurun's training program is missing",
                        .remedy = "keep gpurun and gpurun-trainer in one folder; to have gpurun "
                                  "somewhere else, link to it"});
}

Verbosity verbosity_of(const RunArguments& arguments) {
  if (arguments.quiet) return Verbosity::quiet;
  return arguments.verbose ? Verbosity::verbose : Verbosity::normal;
}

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

int run_command(const RunArguments& arguments, Console& console) {
  const auto began = RunReporter::Clock::now();
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (!arguments.output.empty()) job.output = std::filesystem::absolute(arguments.output);
  RunFolder::check(job.output);

  // Everything that can refuse the job comes before its folder is made.
  std::optional<AgentLink> agent(std::in_place, local_agent_command());
  auto [blueprint, offer] = prepare(job, *agent);
  Plan plan = make_plan(job, blueprint, agent->greeting().host, offer);
  require_trainer(agent->greeting().site);

  const SignalQueue signals(supervised_signals());
  const RunFolder folder = RunFolder::claim(job.name, job.output);
  RunReporter reporter({job, blueprint, folder.path(), began}, plan, console,
                       verbosity_of(arguments));
  Ending ending;
  try {
    // Each attempt has an agent and workers of its own. Only the offer and the folder carry over.
    while (true) {
      ending = supervise(make_attempt(job, blueprint, plan, agent->greeting()), *agent, signals,
                         reporter);
      std::optional<GpuOffer> left = retreat(offer, plan, ending);
      if (!left) break;
      offer = std::move(*left);
      agent.emplace(local_agent_command());
      plan = make_plan(job, blueprint, agent->greeting().host, offer);
      reporter.replanned(plan);
    }
    ending.failure = name_devices(plan, ending);
  } catch (const Error& error) {
    ending = {.failure = error.diagnoses()};
  }
  return reporter.conclude(std::move(ending));
}

}  // namespace gpurun
