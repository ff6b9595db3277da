#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "runner/launch/command.h"

namespace gpurun {

/// What a short command printed, without the white space at its end.
struct Answer {
  std::optional<int> code;  ///< As a shell would give it; empty if it was killed for being late.
  std::string output;
  std::string errors;
};

/// Runs a program, which may be found through PATH, with `input` as its standard input.
[[nodiscard]] Answer ask(Command command, std::chrono::seconds patience,
                         std::string_view input = {});

}  // namespace gpurun
