#include <algorithm>
#include <optional>

#include "runner/cli/commands.h"
#include "runner/plan/plan.h"
#include "runner/report/device_tables.h"
#include "runner/report/doctor.h"
#include "runner/report/run_header.h"
#include "runner/report/summary.h"
#include "runner/workload/command_check.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"

namespace gpurun {
namespace {

/// What a run would be left with once it had tried the links itself.
Hardware hardware_from(const Host& host, const GpuInspection& inspection) {
  const std::vector<Notice> all_reduce_fallbacks = link_problems(inspection);
  return {.hosts = {{host, inspection.survey}},
          .all_reduce = static_cast<AllReduceMode>(all_reduce_fallbacks.size()),
          .all_reduce_fallbacks = all_reduce_fallbacks};
}

int report(const DoctorArguments& arguments, const Host& host, const GpuInspection& inspection,
           const std::string& job) {
  print_result(arguments.json ? inspection_json(host, inspection, job)
                              : describe_inspection(host, inspection, job));
  const bool usable = std::ranges::any_of(inspection.survey.gpus, &Gpu::usable);
  return usable ? 0 : exit_code(Fault::missing_resource);
}

/// What the job would use of this host. Only the built-in trainer has a `setup`.
std::string describe_job(const Job& job, const std::optional<TrainingSetup>& setup,
                         Hardware hardware, const std::vector<Notice>& told, bool json) {
  if (setup) {
    const Plan plan = make_plan(job, *setup, hardware);
    return json ? plan_json(*setup, plan) : describe_devices(plan, told) + describe_workers(plan);
  }
  Cluster cluster(job, {}, this_host_alone());
  cluster.update(hardware);
  const CommandPlan plan = check_command(job, cluster, hardware);
  return json ? command_plan_json(job, plan) : describe_command_plan(job, plan, told);
}

}  // namespace

int doctor_command(const DoctorArguments& arguments, Console& console) {
  const Host host = probe_host();
  if (arguments.job.file.empty()) return report(arguments, host, inspect_gpus({}), "");

  const Job job = load_job(arguments.job.file, arguments.job.sets);
  std::optional<TrainingSetup> setup;
  if (!job.is_command()) setup = prepare_training_setup(job, console);
  const GpuInspection inspection =
      inspect_gpus({.only = job.resources.gpus.listed, .environment = forwarded_variables(job)});
  std::string use;
  try {
    use = describe_job(job, setup, hardware_from(host, inspection), problems_of(inspection),
                       arguments.json);
  } catch (const Error&) {
    report(arguments, host, inspection, "");  // The findings explain why the job cannot run.
    throw;
  }
  return report(arguments, host, inspection, use);
}

}  // namespace gpurun
