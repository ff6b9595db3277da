#include "runner/plan/plan.h"

#include "runner/cli/commands.h"
#include "runner/cli/sweep.h"
#include "runner/job/job.h"
#include "runner/report/program_header.h"
#include "runner/report/program_summary.h"
#include "runner/report/run_header.h"
#include "runner/report/summary.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/preparation.h"
#include "runner/workload/program_check.h"

namespace gpurun {
namespace {

int show_program_plan(const Job& job, Cluster& cluster, bool json, Console& console) {
  Hardware hardware;
  survey_for_program(job, cluster, hardware);
  const CheckedPlan plan = check_program(job, cluster, hardware);
  print_result(json ? program_plan_json(job, plan) : describe_program_plan(job, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace

int plan_command(const PlanArguments& arguments, Console& console) {
  const Job job = load_job(arguments.job.file, arguments.job.sets);
  if (job.sweep) return plan_sweep(job, arguments.json, console);
  Cluster cluster(job, teller_for(console));
  if (job.is_command()) return show_program_plan(job, cluster, arguments.json, console);
  auto [setup, hardware] =
      prepare(job, cluster, [&] { return prepare_to_run(job, RunMode::usual, console); });
  settle_offer(job, setup, cluster, hardware, nullptr);
  const Plan plan = make_plan(job, setup, hardware);
  print_result(arguments.json ? plan_json(setup, plan) : describe_plan(setup, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
