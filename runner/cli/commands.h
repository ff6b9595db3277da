#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/report/console.h"

// The commands, with their arguments parsed. Each returns the exit code, or throws an Error.
namespace gpurun {

struct JobArguments {
  std::filesystem::path file;
  std::vector<std::string> sets;  ///< "KEY=VALUE"
};

struct RunArguments {
  JobArguments job;
  std::filesystem::path output;  ///< Overrides the job's; empty for none.
  bool quiet = false;
  bool verbose = false;
};

struct PlanArguments {
  JobArguments job;
  bool json = false;
};

[[nodiscard]] int run_command(const RunArguments& arguments, Console& console);
[[nodiscard]] int plan_command(const PlanArguments& arguments, Console& console);

}  // namespace gpurun
