#include "runner/cli/commands.h"
#include "runner/cli/run_request.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"

namespace gpurun {

int bench_command(const PlanArguments& arguments, Console& console) {
  constexpr double kSeconds = 1;
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (job.is_command()) {
    refuse_command(job, "gpurun bench", "run it briefly with each --set resources.gpus=N");
  }
  const ResourcesSpec asked = job.resources;
  if (job.sweep) {
    console.print(job.sweep->of_folds ? "The job has folds; this times the first.\n"
                                      : "The job is a sweep; this times its first trial.\n");
  }
  job.sweep.reset();
  job.resources.device = ResourcesSpec::Device::fastest;
  Cluster cluster(job, line_printer(console));
  auto [setup, hardware] =
      prepare_all_hosts(job, cluster, [&] { return prepare_training_setup(job, console); });
  if (GpuReservation gpus = reservation_for(job, &setup, cluster, hardware); !gpus.try_to_take()) {
    console.print("Waiting for " + gpus.waiting_for() + ".\n");
    gpus.wait([] {});
  }
  // A job that fits nowhere is refused as a run of it would be.
  for (const Notice& step : make_plan(job, setup, hardware).fallbacks) {
    if (step.cause != "no_driver") console.announce(step);
  }
  console.flush();

  const SignalQueue signals(trainer_signals());
  const std::vector<BenchmarkEntry> entries =
      DeviceBenchmark(job, setup, signals, cluster, hardware).compare(kSeconds);
  print_result(arguments.json ? benchmark_json(setup, asked, entries)
                              : describe_benchmark(setup, asked, entries));
  return fastest_of(entries) ? 0 : 1;
}

}  // namespace gpurun
