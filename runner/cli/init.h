#pragma once

#include <string>
#include <vector>

#include "runner/report/console.h"

namespace gpurun {

struct InitArguments {
  std::string data;                  ///< Empty for a generated sample.
  std::vector<std::string> targets;  ///< Columns, or an array's file; none to guess.
  std::vector<std::string> sets;     ///< "data.KEY=VALUE"
  std::string file = "job.yaml";
};

[[nodiscard]] int init_command(const InitArguments& arguments, Console& console);

}  // namespace gpurun
