#include "runner/cli/commands.h"
#include "runner/cli/run_request.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/preparation.h"

namespace gpurun {

int bench_command(const PlanArguments& arguments, Console& console) {
  constexpr double kSeconds = 1;
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (job.is_command()) {
    refuse_command(job, "gpurun bench", "run it briefly with each --set resources.gpus=N");
  }
  const ResourcesSpec asked = job.resources;
  if (job.sweep) console.print("The job is a sweep; this times its first trial.\n");
  job.resources.device = ResourcesSpec::Device::fastest;
  Cluster cluster(job, teller_for(console));
  auto [setup, hardware] =
      prepare(job, cluster, [&] { return prepare_training_setup(job, console); });
  // A job that fits nowhere is refused as a run of it would be.
  for (const Notice& step : make_plan(job, setup, hardware).fallbacks) {
    if (step.cause != "no_driver") console.announce(step);
  }
  console.flush();

  const SignalQueue signals(supervised_signals());
  const std::vector<BenchmarkEntry> contenders =
      DeviceBenchmark(job, setup, signals, cluster, hardware).race(kSeconds);
  print_result(arguments.json ? benchmark_json(setup, asked, contenders)
                              : describe_benchmark(setup, asked, contenders));
  return winner_of(contenders) ? 0 : 1;
}

}  // namespace gpurun
