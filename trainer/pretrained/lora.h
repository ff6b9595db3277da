#pragma once

#include <string>

#include "common/spec/model_spec.h"

namespace gpurun {

// What follows a module's name in the names of its adapter's two matrices, as in peft.
inline constexpr const char* kLoraDown = ".lora_A.weight";
inline constexpr const char* kLoraUp = ".lora_B.weight";

[[nodiscard]] inline bool is_adapter(const std::string& parameter) {
  return parameter.ends_with(kLoraDown) || parameter.ends_with(kLoraUp);
}

[[nodiscard]] inline float lora_gain(const LoraSpec& lora) {
  return static_cast<float>(lora.alpha / static_cast<double>(lora.rank));
}

/// Whether an entry of `targets` names the module.
[[nodiscard]] inline bool is_named(const std::string& module, const std::string& target) {
  return module == target || module.ends_with("." + target);
}

}  // namespace gpurun
