#pragma once

#include <string>

// NVIDIA's version numbers, as people write them.
namespace gpurun {

/// "12.2" for 12020.
[[nodiscard]] inline std::string format_cuda(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

/// "8.6" for 86.
[[nodiscard]] inline std::string format_capability(int capability) {
  return std::to_string(capability / 10) + '.' + std::to_string(capability % 10);
}

/// "9.19.0" for 91900; empty for 0.
[[nodiscard]] inline std::string format_library_version(int version) {
  if (version <= 0) return "";
  return std::to_string(version / 10000) + '.' + std::to_string(version / 100 % 100) + '.' +
         std::to_string(version % 100);
}

/// The first branch of the driver that runs a version of CUDA.
[[nodiscard]] constexpr int first_driver_for(int cuda) {
  if (cuda >= 13000) return 580;
  if (cuda >= 12000) return 525;
  return cuda >= 11000 ? 450 : 367;
}

}  // namespace gpurun
