#pragma once

#include <filesystem>

#include "runner/report/console.h"

// The commands that turn what a run has stored into something else.
namespace gpurun {

struct ExportArguments {
  std::filesystem::path model;
  std::filesystem::path output;
};

[[nodiscard]] int export_command(const ExportArguments& arguments, Console& console);
[[nodiscard]] int report_command(const std::filesystem::path& place);

}  // namespace gpurun
