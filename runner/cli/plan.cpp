#include "runner/plan/plan.h"

#include "runner/cli/commands.h"
#include "runner/cli/preparation.h"
#include "runner/job/job.h"
#include "runner/report/opening.h"
#include "runner/report/summary.h"
#include "runner/supervise/agent_link.h"

namespace gpurun {

int plan_command(const PlanArguments& arguments, Console& console) {
  const Job job = load_job(arguments.job.file, arguments.job.sets);
  AgentLink agent(local_agent_command());
  const auto [blueprint, offer] = prepare(job, agent, console);
  const Plan plan = make_plan(job, blueprint, agent.greeting().host, offer);
  print_result(arguments.json ? plan_json(blueprint, plan) : describe_plan(blueprint, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
