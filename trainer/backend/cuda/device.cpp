#include "trainer/backend/cuda/device.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <string_view>

#include "trainer/backend/cuda/api/driver.h"

namespace gpurun::cuda {
namespace {

constexpr const char* kDescribe = "describe itself";

std::atomic<bool>& abandoned() {
  static std::atomic<bool> flag = false;
  return flag;
}

int attribute_of(int device, int attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), kDescribe);
  return value;
}

/// What follows "GPU" or "MIG" in a UUID. Empty if the driver lacks the call.
std::string digits_from(decltype(Driver::cuDeviceGetUuid) get, int device) {
  if (get == nullptr) return "";
  Uuid bytes{};
  check(get(&bytes, device), kDescribe);
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || (i >= 4 && i <= 10 && i % 2 == 0)) text += '-';
    text += fmt::format("{:02x}", bytes[i]);
  }
  return text;
}

/// As `CUDA_VISIBLE_DEVICES` and NVML take it; empty if the driver cannot say.
///
/// No call says whether a device is a MIG instance, and there are two signs, of which either will
/// do: its name, as in "NVIDIA H100 80GB HBM3 MIG 1g.10gb", and that only the second version of
/// cuDeviceGetUuid knows of instances, while the first gives the card's UUID.
std::string uuid_of(int device, std::string_view name) {
  const bool named_so = name.find(" MIG ") != std::string_view::npos;
  const std::string card = digits_from(driver().cuDeviceGetUuid, device);
  const std::string own = digits_from(driver().cuDeviceGetUuid_v2, device);
  // Before driver 470 an instance has no UUID, and its card's would name something else.
  if (own.empty()) return card.empty() || named_so ? "" : "GPU" + card;
  return (named_so || (!card.empty() && card != own) ? "MIG" : "GPU") + own;
}

int handle_of(int ordinal) {
  int device = 0;
  check(driver().cuDeviceGet(&device, ordinal), kDescribe);
  return device;
}

DeviceInfo describe(int ordinal) {
  const int device = handle_of(ordinal);
  constexpr int kLongest = 255;
  std::array<char, kLongest + 1> name{};
  std::array<char, kLongest + 1> bus_id{};
  std::size_t total = 0;
  check(driver().cuDeviceGetName(name.data(), kLongest, device), kDescribe);
  check(driver().cuDeviceGetPCIBusId(bus_id.data(), kLongest, device), kDescribe);
  check(driver().cuDeviceTotalMem_v2(&total, device), kDescribe);
  const std::string uuid = uuid_of(device, name.data());
  return {.ordinal = ordinal,
          .uuid = uuid.empty() ? bus_id.data() : uuid,
          .name = name.data(),
          .bus_id = bus_id.data(),
          .capability = 10 * attribute_of(device, kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute_of(device, kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute_of(device, kCU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .clock_khz = attribute_of(device, kCU_DEVICE_ATTRIBUTE_CLOCK_RATE),
          .compute_mode = attribute_of(device, kCU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
          .total_bytes = static_cast<std::int64_t>(total)};
}

}  // namespace

int driver_version() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "give its driver's version");
  return version;
}

std::vector<DeviceInfo> list_devices() {
  check(driver().cuInit(0), "start");
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "be counted");
  std::vector<DeviceInfo> devices;
  devices.reserve(static_cast<std::size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(ordinal));
  return devices;
}

DeviceInfo find_device(const std::string& uuid) {
  for (const DeviceInfo& device : list_devices()) {
    if (device.uuid == uuid) return device;
  }
  throw Error({.fault = Fault::device_fault,
               .cause = fmt::format("the driver no longer lists {}", uuid),
               .remedy = "run `gpurun doctor`"});
}

void use_device(const DeviceInfo& device) {
  ContextHandle context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, handle_of(device.ordinal)), "be opened");
  check(driver().cuCtxSetCurrent(context), "be opened");
}

std::int64_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo_v2(&free, &total), "report its free memory");
  return static_cast<std::int64_t>(free);
}

void abandon_device() noexcept { abandoned() = true; }

bool device_abandoned() noexcept { return abandoned(); }

}  // namespace gpurun::cuda
