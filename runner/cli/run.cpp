#include <unistd.h>

#include "runner/cli/commands.h"
#include "runner/job/job.h"
#include "runner/job/run_folder.h"
#include "runner/launch/trainer_command.h"
#include "runner/plan/plan.h"
#include "runner/report/run_reporter.h"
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

}  // namespace

int run_command(const RunArguments& arguments, Console& console) {
  const auto began = RunReporter::Clock::now();
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (!arguments.output.empty()) job.output = std::filesystem::absolute(arguments.output);
  RunFolder::check(job.output);

  // Everything that can refuse the job comes before its folder is made.
  AgentLink agent(local_agent_command());
  const Blueprint blueprint = make_blueprint(job.experiment);
  const Greeting& greeting = agent.greeting();
  const Plan plan = make_plan(job, blueprint, greeting.host);
  require_trainer(greeting.site);
  const Attempt attempt{.command = trainer_command(plan, greeting.host, greeting.site, job.env),
                        .assignment = make_assignment(blueprint, plan),
                        .recovery = job.recovery};

  const SignalQueue signals(supervised_signals());
  const RunFolder folder = RunFolder::claim(job.name, job.output);
  RunReporter reporter({job, blueprint, plan, folder.path(), began}, console,
                       verbosity_of(arguments));
  Ending ending;
  try {
    ending = supervise(attempt, agent, signals, reporter);
  } catch (const Error& error) {
    ending.failure = error.diagnoses();
  }
  return reporter.conclude(std::move(ending));
}

}  // namespace gpurun
