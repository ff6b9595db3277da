#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/command.h"

namespace gpurun {

using EnvironmentMap = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] EnvironmentMap own_environment();
/// Empty if it is not set.
[[nodiscard]] std::string_view own_variable(const char* name);

/// The environment with the variables laid over it, in order.
[[nodiscard]] EnvironmentMap overlay(EnvironmentMap environment,
                                     const std::vector<Variable>& variables);

}  // namespace gpurun
