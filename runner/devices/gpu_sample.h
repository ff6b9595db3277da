#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpurun {

/// What NVML says of one GPU at one moment. A figure that the card does not give is empty.
struct GpuSample {
  std::string uuid;
  std::optional<int> use;                  ///< The percentage of the time in which a kernel ran.
  std::optional<std::int64_t> used_bytes;  ///< By all processes.
  std::optional<int> temperature;          ///< In degrees Celsius.
  /// Why its clocks are held down: "power cap", "heat", "power brake" or "hardware slowdown".
  /// Empty if they are not; being idle does not count.
  std::vector<std::string> throttles;
  /// Where it was asked for: what the run's own processes hold, if any of them is on the GPU,
  std::optional<std::int64_t> own_bytes;
  /// and whether there are processes on it, and all are known to be others.
  bool strangers = false;

  bool operator==(const GpuSample&) const = default;
};

}  // namespace gpurun
