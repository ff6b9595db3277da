#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/devices/probe_results.h"

// Where a fault is recognised and explained: pure functions from what the probe saw to what the
// user reads. One that rules out every GPU is in driver_faults.cpp, one of a single GPU in
// gpu_faults.cpp, and one of cuBLASLt, cuDNN or NCCL in library_faults.cpp.
namespace gpurun {

/// What rules out every GPU.
[[nodiscard]] std::optional<Notice> diagnose_driver(const ProbeResults& probed);

/// What `CUDA_VISIBLE_DEVICES` keeps from a driver that works: `hidden` if it keeps every GPU, or
/// some by mistake; `gpus_left_out` if it is valid. Also what the driver itself keeps back beside a
/// MIG instance.
[[nodiscard]] std::optional<Notice> visibility_notice(const ProbeResults& probed);

/// The cards that cannot compute, since they are in MIG mode and have no instance.
[[nodiscard]] std::optional<Notice> empty_cards_notice(const ProbeResults& probed);

/// Whether /dev/shm is too small for NCCL to connect this many GPUs through it.
[[nodiscard]] std::optional<Notice> shared_memory_notice(const SystemState& system,
                                                         std::int64_t gpus);

/// What rules out a GPU without trying it.
[[nodiscard]] std::optional<Notice> diagnose_untested_gpu(const cuda::DeviceInfo& device,
                                                          const ProbeResults& probed);
[[nodiscard]] std::optional<Notice> diagnose_gpu(const GpuTest& test, const ProbeResults& probed);
/// For `Gpu::used_bytes`.
[[nodiscard]] std::optional<std::int64_t> used_bytes_of(const std::string& uuid,
                                                        const ProbeResults& probed);
/// For `Gpu::holders`.
[[nodiscard]] std::string describe_holders(const std::string& uuid, const ProbeResults& probed);

/// Why GPUs of `usable` go without a library. GPUs with the same reason share a notice.
[[nodiscard]] std::vector<LibraryNotice> library_notices(const std::string& library,
                                                         const std::vector<const GpuTest*>& usable,
                                                         const ProbeResults& probed);

/// "driver 535.104.05 (CUDA 12.2)"
[[nodiscard]] std::string describe_driver(const ProbeResults& probed);

inline constexpr const char* kWakeRemedy =
    "this is usual after the machine has slept: close the programs that use the GPU and run "
    "`sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`, or restart the machine";
inline constexpr const char* kTimeoutRemedy =
    "if `nvidia-smi` hangs too, restart the machine; if it is only slow, allow more seconds with "
    "GPURUN_PROBE_TIMEOUT=120";
inline constexpr const char* kMismatchRemedy =
    "restart the machine, which finishes an update of the driver; if that does not help, install "
    "the driver again";

}  // namespace gpurun
