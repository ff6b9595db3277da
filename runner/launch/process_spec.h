#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/frame.h"

namespace gpurun {

struct EnvVariable {
  std::string name;
  std::string value;
  bool is_default = false;  ///< It yields to a value that is set already, such as the user's.
};

/// A program to start. No shell ever reads it.
struct ProcessSpec {
  std::vector<std::string> words;        ///< The first is the program's path.
  std::vector<EnvVariable> environment;  ///< Laid over the inherited one, in order.
  /// Inherited variables to do without. One that ends in `*` stands for all that start so.
  std::vector<std::string> unset;
  int rank = kNoRank;  ///< The worker that it is; none for a launcher of workers.
};

using EnvironmentMap = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] EnvironmentMap own_environment();
/// Empty if it is not set.
[[nodiscard]] std::string_view own_variable(const char* name);

/// The environment with the variables laid over it, in order.
[[nodiscard]] EnvironmentMap overlay(EnvironmentMap environment,
                                     const std::vector<EnvVariable>& variables);

}  // namespace gpurun
