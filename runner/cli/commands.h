#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/report/console.h"
#include "runner/runs/run_mode.h"

// The commands, with their arguments parsed. Each returns the exit code, or throws an Error.
namespace gpurun {

struct JobArguments {
  std::filesystem::path file;
  std::vector<std::string> sets;  ///< "KEY=VALUE"
};

struct RunArguments {
  JobArguments job;
  std::filesystem::path output;  ///< Overrides the job's; empty for none.
  RunMode mode = RunMode::usual;
  bool quiet = false;
  bool verbose = false;
  bool profile = false;
};

struct SubmitArguments {
  RunArguments run;
  bool dry_run = false;
};

struct PlanArguments {
  JobArguments job;
  bool json = false;
};

struct StatusArguments {
  std::string run;  ///< Empty for all under runs/.
  bool json = false;
};

[[nodiscard]] int status_command(const StatusArguments& arguments);
[[nodiscard]] int stop_command(const std::filesystem::path& place, Console& console);
[[nodiscard]] int run_command(const RunArguments& arguments, Console& console);
/// `words` are those after `gpurun launch`.
[[nodiscard]] int launch_command(const std::vector<std::string>& words, Console& console);
[[nodiscard]] int submit_command(const SubmitArguments& arguments, Console& console);
[[nodiscard]] int bench_command(const PlanArguments& arguments, Console& console);
[[nodiscard]] int plan_command(const PlanArguments& arguments, Console& console);

}  // namespace gpurun
