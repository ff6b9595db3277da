#include "runner/plan/plan.h"

#include "runner/cli/commands.h"
#include "runner/job/job.h"
#include "runner/report/opening.h"
#include "runner/report/summary.h"
#include "runner/supervise/agent_link.h"
#include "trainer/model/blueprint.h"

namespace gpurun {

int plan_command(const PlanArguments& arguments, Console& console) {
  const Job job = load_job(arguments.job.file, arguments.job.sets);
  AgentLink agent(local_agent_command());
  const Blueprint blueprint = make_blueprint(job.experiment);
  const Plan plan = make_plan(job, blueprint, agent.greeting().host);
  print_result(arguments.json ? plan_json(blueprint, plan) : describe_plan(blueprint, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
