#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpurun::cuda {

/// A GPU or a MIG instance as the driver lists it, within `CUDA_VISIBLE_DEVICES`.
struct DeviceInfo {
  int ordinal = 0;
  /// "GPU-8f6e..." or "MIG-c788...", as nvidia-smi has it. Where the driver knows none, the bus id:
  /// before CUDA 9.2, and for an instance before 11.4.
  std::string uuid;
  std::string name;
  std::string bus_id;  ///< "0000:3B:00.0". An instance has its card's.
  int capability = 0;  ///< 86 for compute capability 8.6.
  int multiprocessors = 0;
  int clock_khz = 0;     ///< The highest.
  int compute_mode = 0;  ///< 0 shared, 2 prohibited, 3 one process at a time.
  std::int64_t total_bytes = 0;
};

/// The newest CUDA that the driver runs, such as 12020. It needs no GPU.
[[nodiscard]] int driver_version();
/// Initialises the driver, after which the process must not fork. Throws DriverError.
[[nodiscard]] std::vector<DeviceInfo> list_devices();
/// Throws an Error of `Fault::device_fault` if the driver no longer lists it.
[[nodiscard]] DeviceInfo find_device(const std::string& uuid);

/// Makes the GPU's primary context this thread's. The context lasts as long as the process.
void use_device(const DeviceInfo& device);
/// Of the GPU in use.
[[nodiscard]] std::int64_t free_device_bytes();

/// Declares that queued work may never finish. From then on nothing is released, since releasing
/// waits for that work; the end of the process frees it all.
void abandon_device() noexcept;
[[nodiscard]] bool device_abandoned() noexcept;

}  // namespace gpurun::cuda
