#include "runner/launch/process_spec.h"

#include <unistd.h>

#include <cstdlib>

namespace gpurun {

EnvironmentMap own_environment() {
  EnvironmentMap environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string_view own_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

EnvironmentMap overlay(EnvironmentMap environment, const std::vector<EnvVariable>& variables) {
  for (const EnvVariable& variable : variables) {
    if (!variable.is_default || !environment.contains(variable.name)) {
      environment[variable.name] = variable.value;
    }
  }
  return environment;
}

}  // namespace gpurun
