#include <algorithm>
#include <optional>

#include "runner/cli/commands.h"
#include "runner/plan/plan.h"
#include "runner/report/devices.h"
#include "runner/report/doctor.h"
#include "runner/report/program_header.h"
#include "runner/report/program_summary.h"
#include "runner/report/summary.h"
#include "runner/workload/preparation.h"
#include "runner/workload/program_check.h"

namespace gpurun {
namespace {

/// What a run would be left with once it had tried the links itself.
Hardware offer_of(const Host& host, const GpuInspection& examination) {
  const std::vector<Notice> all_reduce_fallbacks = link_problems(examination);
  return {.hosts = {{host, examination.survey}},
          .all_reduce = static_cast<AllReduceMode>(all_reduce_fallbacks.size()),
          .all_reduce_fallbacks = all_reduce_fallbacks};
}

int report(const DoctorArguments& arguments, const Host& host, const GpuInspection& examination,
           const std::string& job) {
  print_result(arguments.json ? examination_json(host, examination, job)
                              : describe_examination(host, examination, job));
  const bool usable = std::ranges::any_of(examination.survey.gpus, &Gpu::usable);
  return usable ? 0 : exit_code(Fault::missing_resource);
}

int examine_for_program(const DoctorArguments& arguments, const Host& host, const Job& job) {
  const GpuInspection examination =
      examine({.only = job.resources.gpus.listed, .environment = variables_of(job)});
  CheckedPlan plan;
  try {
    Cluster cluster(job, {}, this_host_alone());
    Hardware hardware = offer_of(host, examination);
    cluster.update(hardware);
    plan = check_program(job, cluster, hardware);
  } catch (const Error&) {
    report(arguments, host, examination, "");
    throw;
  }
  return report(arguments, host, examination,
                arguments.json ? program_plan_json(job, plan)
                               : describe_program_plan(job, plan, problems_of(examination)));
}

}  // namespace

int doctor_command(const DoctorArguments& arguments, Console& console) {
  const Host host = probe_host();
  if (arguments.job.file.empty()) return report(arguments, host, examine({}), "");

  const Job job = load_job(arguments.job.file, arguments.job.sets);
  if (job.is_command()) return examine_for_program(arguments, host, job);
  const TrainingSetup setup = prepare_training_setup(job, console);
  const GpuInspection examination =
      examine({.only = job.resources.gpus.listed, .environment = variables_of(job)});
  std::optional<Plan> plan;
  try {
    plan = make_plan(job, setup, offer_of(host, examination));
  } catch (const Error&) {
    report(arguments, host, examination, "");  // The findings explain why the job cannot run.
    throw;
  }
  return report(arguments, host, examination,
                arguments.json
                    ? plan_json(setup, *plan)
                    : describe_devices(*plan, problems_of(examination)) + describe_workers(*plan));
}

}  // namespace gpurun
