#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/faults.h"
#include "runner/devices/versions.h"
#include "trainer/backend/cuda/api/driver.h"

namespace gpurun {
namespace {

/// What a build with both compilers supports.
constexpr int kLeastCapability = 30;
/// The smallest of models needs this much, with its workspace.
constexpr std::int64_t kLeastFreeBytes = std::int64_t{16} << 20;
constexpr int kProhibited = 2;
constexpr std::size_t kHoldersNamed = 3;

std::string label_of(const cuda::DeviceInfo& device) {
  return gpu_label(device.ordinal, device.name);
}

const probe::Card* card_of(const std::string& uuid, const ProbeResults& probed) {
  const auto card = std::ranges::find_if(probed.inventory.cards,
                                         [&](const probe::Card& one) { return one.goes_by(uuid); });
  return card != probed.inventory.cards.end() ? &*card : nullptr;
}

std::string describe_holder(const probe::GpuProcess& holder) {
  std::string who = fmt::format("process {}", holder.pid);
  if (!holder.user.empty()) who += ", user " + holder.user;
  if (!holder.program.empty()) who = fmt::format("{} ({})", holder.program, who);
  return who + (holder.bytes ? " holds " + format_bytes(*holder.bytes) : " is using it");
}

Notice gpu_busy(const cuda::DeviceInfo& device, const std::string& state,
                const ProbeResults& probed) {
  const std::string holders = describe_holders(device.uuid, probed);
  return {"device_busy",
          fmt::format("{} {}: {}", label_of(device), state,
                      holders.empty() ? "the driver does not say who holds it" : holders),
          "wait for what uses it to finish, or end it; `nvidia-smi` lists the processes"};
}

Notice gpu_full(const cuda::DeviceInfo& device, std::optional<std::int64_t> free_bytes,
                const ProbeResults& probed) {
  if (const auto used = used_bytes_of(device.uuid, probed); used && !free_bytes) {
    free_bytes = std::max<std::int64_t>(device.total_bytes - *used, 0);
  }
  const std::string total = format_bytes(device.total_bytes);
  return gpu_busy(device,
                  free_bytes
                      ? fmt::format("is full, with {} of {} free", format_bytes(*free_bytes), total)
                      : fmt::format("is full, with none of its {} to spare", total),
                  probed);
}

Notice explain_cuda_error(const cuda::DeviceInfo& device, const ProbeFailure& failure,
                          const ProbeResults& probed) {
  const std::string message =
      fmt::format("{} failed its test: {}", label_of(device), failure.cause);
  switch (failure.status) {
    case cuda::kCUDA_ERROR_OUT_OF_MEMORY:
      return gpu_full(device, std::nullopt, probed);
    case cuda::kCUDA_ERROR_DEVICE_UNAVAILABLE:
      return gpu_busy(device, "takes one process at a time, and is taken", probed);
    case cuda::kCUDA_ERROR_NO_BINARY_FOR_GPU:
      return {"unsupported_device",
              fmt::format("{}, of compute capability {}, runs none of this build's code",
                          label_of(device), format_capability(device.capability)),
              "build gpurun again with clang, and a CUDA toolkit that knows the card"};
    case cuda::kCUDA_ERROR_INVALID_PTX:
    case cuda::kCUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return {"driver_too_old",
              fmt::format("{} cannot compile gpurun's kernels for {} (CUDA error {})",
                          describe_driver(probed), label_of(device), failure.status),
              "install a newer NVIDIA driver"};
    case cuda::kCUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case cuda::kCUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case cuda::kCUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return {"driver_mismatch", message, kMismatchRemedy};
    case cuda::kCUDA_ERROR_UNKNOWN:
      return {"device_fault", message, kWakeRemedy};
    default:
      return {"device_fault", message,
              "restart the machine; if it happens again, give whoever looks after it the Xid "
              "lines from `sudo dmesg`"};
  }
}

}  // namespace

std::optional<std::int64_t> used_bytes_of(const std::string& uuid, const ProbeResults& probed) {
  const probe::Card* card = card_of(uuid, probed);
  return card != nullptr ? card->used_bytes : std::nullopt;
}

std::string describe_holders(const std::string& uuid, const ProbeResults& probed) {
  const probe::Card* card = card_of(uuid, probed);
  if (card == nullptr) return "";
  std::vector<probe::GpuProcess> holders = card->holders;
  std::ranges::stable_sort(holders, std::greater{}, &probe::GpuProcess::bytes);
  std::vector<std::string> clauses;
  for (std::size_t i = 0; i < std::min(holders.size(), kHoldersNamed); ++i) {
    clauses.push_back(describe_holder(holders[i]));
  }
  if (holders.size() > kHoldersNamed) {
    clauses.push_back(fmt::format("{} more hold less", holders.size() - kHoldersNamed));
  }
  return and_list(clauses);
}

std::optional<Notice> diagnose_untested_gpu(const cuda::DeviceInfo& device,
                                            const ProbeResults& probed) {
  const std::string label = label_of(device);
  const std::string capability = format_capability(device.capability);
  if (device.capability < kLeastCapability) {
    return Notice{"unsupported_device",
                  fmt::format("{} has compute capability {}, and gpurun needs {} or more", label,
                              capability, format_capability(kLeastCapability)),
                  "use a newer card; one this old is no faster than the CPU"};
  }
  std::optional<int> least_driver;
  for (const probe::Image& image : probed.built->images) {
    if (device.capability < image.least_capability) continue;
    least_driver = std::min(least_driver.value_or(image.least_driver), image.least_driver);
  }
  if (!least_driver) {
    return Notice{"built_without_cuda",
                  fmt::format("this gpurun was built without clang, so it has no code for {}, of "
                              "compute capability {}",
                              label, capability),
                  "install clang, and build gpurun again"};
  }
  if (probed.driver->cuda < *least_driver) {
    return Notice{
        "driver_too_old",
        fmt::format("{} is too old for {}: this build's kernels need CUDA {}",
                    describe_driver(probed), label, format_cuda(*least_driver)),
        fmt::format("install NVIDIA driver {} or newer{}", first_driver_for(*least_driver),
                    *least_driver > 8000 ? ", or build gpurun again with clang" : "")};
  }
  if (device.compute_mode == kProhibited) {
    return Notice{"device_busy", label + " has been closed to all computing",
                  fmt::format("ask whoever runs the machine for `sudo nvidia-smi -i {} -c DEFAULT`",
                              device.uuid)};
  }
  return std::nullopt;
}

std::optional<Notice> diagnose_gpu(const GpuTest& test, const ProbeResults& probed) {
  const cuda::DeviceInfo& device = test.device;
  if (std::optional<Notice> foreseen = diagnose_untested_gpu(device, probed)) return foreseen;
  if (!test.failure) {
    if (test.free_bytes < kLeastFreeBytes) return gpu_full(device, test.free_bytes, probed);
    return std::nullopt;
  }
  const ProbeFailure& failure = *test.failure;
  if (failure.kind == ProbeFailure::Kind::timed_out) {
    return Notice{"probe_timeout",
                  fmt::format("{} did not finish its test: {}", label_of(device), failure.cause),
                  kTimeoutRemedy};
  }
  if (failure.kind == ProbeFailure::Kind::wrong) {
    return Notice{"device_fault",
                  fmt::format("{} computes wrong numbers: {}", label_of(device), failure.cause),
                  "undo any overclocking and restart the machine; if it stays wrong, the card is "
                  "broken, and no result from it can be trusted"};
  }
  return explain_cuda_error(device, failure, probed);
}

}  // namespace gpurun
