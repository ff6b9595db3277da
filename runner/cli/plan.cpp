#include "runner/plan/plan.h"

#include <optional>

#include "runner/cli/commands.h"
#include "runner/cli/sweep.h"
#include "runner/job/job.h"
#include "runner/mirror/mirror.h"
#include "runner/report/run_header.h"
#include "runner/report/summary.h"
#include "runner/workload/command_check.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"

namespace gpurun {
namespace {

/// Leaves the hardware that a run would get: now, or else after its wait, which is the result.
std::optional<Notice> foresee_wait(const Job& job, const TrainingSetup* setup, Cluster& cluster,
                                   Hardware& hardware) {
  if (job.resources.device == ResourcesSpec::Device::cpu) return std::nullopt;
  GpuReservation gpus = reservation_for(job, setup, cluster, hardware);
  if (gpus.try_to_take()) return std::nullopt;
  hardware = hardware.when_idle();
  return Notice{.cause = "would_wait",
                .message = "a run would now wait for " + gpus.waiting_for(),
                .remedy = "set resources.wait"};
}

int show_command_plan(const Job& job, Cluster& cluster, bool json, Console& console) {
  Hardware hardware;
  survey_for_command(job, cluster, hardware);
  if (const auto wait = foresee_wait(job, nullptr, cluster, hardware))
    hardware.notices.push_back(*wait);
  const CommandPlan plan = check_command(job, cluster, hardware);
  print_result(json ? command_plan_json(job, plan) : describe_command_plan(job, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace

int plan_command(const PlanArguments& arguments, Console& console) {
  Job job = load_job(arguments.job.file, arguments.job.sets);
  job.only_planned = true;
  const Mirror mirror(job, console);
  if (!arguments.json) print_result(mirror.describe());
  if (job.sweep) return plan_sweep(job, arguments.json, console);
  Cluster cluster(job, line_printer(console));
  cluster.only_test();
  if (job.is_command()) return show_command_plan(job, cluster, arguments.json, console);
  auto [setup, hardware] =
      prepare_all_hosts(job, cluster, [&] { return prepare_to_run(job, RunMode::usual, console); });
  if (const auto wait = foresee_wait(job, &setup, cluster, hardware)) {
    hardware.notices.push_back(*wait);
  } else {
    benchmark_if_asked(job, setup, cluster, hardware, nullptr);
  }
  const Plan plan = make_plan(job, setup, hardware);
  print_result(arguments.json ? plan_json(setup, plan) : describe_plan(setup, plan));
  for (const Notice& warning : plan.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
