// What NVML, the driver's management library, knows. A call that fails leaves its figure empty.
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>

#include "common/core/error.h"
#include "common/core/shared_library.h"
#include "trainer/probe/tasks.h"

namespace gpurun::probe {
namespace {

using Device = struct OpaqueNvmlDevice*;

struct Use {
  unsigned gpu, memory;
};
struct Memory {
  unsigned long long total, free, used;
};
struct Process {
  unsigned pid;
  unsigned long long bytes;  ///< All ones if unknown.
  unsigned gpu_instance, compute_instance;
};

/// As the first version of the calls has it, which is all that drivers before 510 can be relied on
/// for.
struct EarlyProcess {
  unsigned pid;
  unsigned long long bytes;
};

/// It has grown since the second version of its call, which writes only a part of the rest.
struct Pci {
  std::array<char, 16> bus_id;
  std::array<unsigned, 16> rest;
};

// Any of these may be missing from an older driver.
#define GPURUN_NVML_FUNCTIONS(X)                                                    \
  X(nvmlInit_v2, int, ())                                                           \
  X(nvmlSystemGetDriverVersion, int, (char*, unsigned))                             \
  X(nvmlDeviceGetCount_v2, int, (unsigned*))                                        \
  X(nvmlDeviceGetHandleByIndex_v2, int, (unsigned, Device*))                        \
  X(nvmlDeviceGetHandleByUUID, int, (const char*, Device*))                         \
  X(nvmlDeviceGetHandleByPciBusId_v2, int, (const char*, Device*))                  \
  X(nvmlDeviceGetName, int, (Device, char*, unsigned))                              \
  X(nvmlDeviceGetUUID, int, (Device, char*, unsigned))                              \
  X(nvmlDeviceGetPciInfo_v2, int, (Device, Pci*))                                   \
  X(nvmlDeviceGetMigMode, int, (Device, unsigned*, unsigned*))                      \
  X(nvmlDeviceGetMaxMigDeviceCount, int, (Device, unsigned*))                       \
  X(nvmlDeviceGetMigDeviceHandleByIndex, int, (Device, unsigned, Device*))          \
  X(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, int, (Device, Device*))           \
  X(nvmlDeviceGetUtilizationRates, int, (Device, Use*))                             \
  X(nvmlDeviceGetMemoryInfo, int, (Device, Memory*))                                \
  X(nvmlDeviceGetTemperature, int, (Device, int, unsigned*))                        \
  X(nvmlDeviceGetComputeRunningProcesses_v3, int, (Device, unsigned*, Process*))    \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3, int, (Device, unsigned*, Process*))   \
  X(nvmlDeviceGetComputeRunningProcesses, int, (Device, unsigned*, EarlyProcess*))  \
  X(nvmlDeviceGetGraphicsRunningProcesses, int, (Device, unsigned*, EarlyProcess*)) \
  X(nvmlDeviceGetCurrentClocksEventReasons, int, (Device, unsigned long long*))     \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, int, (Device, unsigned long long*))

struct Nvml {
  GPURUN_NVML_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
};

/// Without the library, every function is null.
Nvml open_nvml() {
  Nvml table;
  for (const char* name : {"libnvidia-ml.so.1", "/usr/lib/wsl/lib/libnvidia-ml.so.1"}) {
    try {
      const SharedLibrary library(name);
      GPURUN_NVML_FUNCTIONS(GPURUN_FIND_FUNCTION)
      break;
    } catch (const Error&) {
      continue;
    }
  }
  return table;
}

template <typename Function, typename... Arguments>
bool succeeds(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == 0;
}

template <typename Function, typename... Arguments>
std::string text_from(Function* function, Arguments... arguments) {
  constexpr unsigned kLongest = 255;
  std::array<char, kLongest + 1> text{};
  return succeeds(function, arguments..., text.data(), kLongest) ? text.data() : "";
}

std::optional<std::int64_t> used_bytes(const Nvml& nvml, Device device) {
  Memory memory{};
  if (!succeeds(nvml.nvmlDeviceGetMemoryInfo, device, &memory)) return std::nullopt;
  return static_cast<std::int64_t>(memory.used);
}

GpuProcess holder_of(const EarlyProcess& process) {
  GpuProcess holder{.pid = static_cast<int>(process.pid)};
  if (process.bytes != std::numeric_limits<unsigned long long>::max()) {
    holder.bytes = static_cast<std::int64_t>(process.bytes);
  }
  const std::string folder = "/proc/" + std::to_string(process.pid);
  std::getline(std::ifstream(folder + "/comm"), holder.program);
  if (struct stat status{}; ::stat(folder.c_str(), &status) == 0) {
    if (const passwd* user = ::getpwuid(status.st_uid)) holder.user = user->pw_name;
  }
  return holder;
}

/// Adds the processes that `list` gives. False if it gives no answer.
template <typename Entry>
bool add_holders(int (*list)(Device, unsigned*, Entry*), Device device,
                 std::vector<GpuProcess>& holders) {
  std::vector<Entry> processes(1024);
  auto count = static_cast<unsigned>(processes.size());
  if (!succeeds(list, device, &count, processes.data())) return false;
  processes.resize(count);
  for (const Entry& process : processes) {
    GpuProcess holder = holder_of({process.pid, process.bytes});
    const bool known = std::ranges::count(holders, holder.pid, &GpuProcess::pid) > 0;
    if (!known && holder.program != "gpurun-probe") holders.push_back(std::move(holder));
  }
  return true;
}

std::vector<GpuProcess> holders_of(const Nvml& nvml, Device device) {
  std::vector<GpuProcess> holders;
  if (!add_holders(nvml.nvmlDeviceGetComputeRunningProcesses_v3, device, holders)) {
    add_holders(nvml.nvmlDeviceGetComputeRunningProcesses, device, holders);
  }
  if (!add_holders(nvml.nvmlDeviceGetGraphicsRunningProcesses_v3, device, holders)) {
    add_holders(nvml.nvmlDeviceGetGraphicsRunningProcesses, device, holders);
  }
  return holders;
}

std::string bus_id_of(const Nvml& nvml, Device device) {
  Pci pci{};
  if (!succeeds(nvml.nvmlDeviceGetPciInfo_v2, device, &pci)) return "";
  pci.bus_id.back() = '\0';
  return pci.bus_id.data();
}

Card describe_card(const Nvml& nvml, Device device) {
  return {.uuid = text_from(nvml.nvmlDeviceGetUUID, device),
          .name = text_from(nvml.nvmlDeviceGetName, device),
          .used_bytes = used_bytes(nvml, device),
          .holders = holders_of(nvml, device)};
}

bool in_mig_mode(const Nvml& nvml, Device card) {
  unsigned current = 0;
  unsigned pending = 0;
  return succeeds(nvml.nvmlDeviceGetMigMode, card, &current, &pending) && current != 0;
}

/// Those that this process may use. Their places need not follow one another.
std::vector<Device> instances_of(const Nvml& nvml, Device card) {
  std::vector<Device> instances;
  unsigned places = 0;
  if (!succeeds(nvml.nvmlDeviceGetMaxMigDeviceCount, card, &places)) return instances;
  for (unsigned place = 0; place < places; ++place) {
    Device instance = nullptr;
    if (succeeds(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, place, &instance))
      instances.push_back(instance);
  }
  return instances;
}

/// The card of a MIG instance, or else the device itself.
Device card_of(const Nvml& nvml, const std::string& uuid, Device device) {
  Device card = nullptr;
  const bool found = uuid.starts_with("MIG-") &&
                     succeeds(nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, device, &card);
  return found ? card : device;
}

std::optional<Reading> read_gpu(const Nvml& nvml, const std::string& uuid, bool holders) {
  Device device = nullptr;
  // On an old driver, a GPU goes by its bus id.
  if (!succeeds(nvml.nvmlDeviceGetHandleByUUID, uuid.c_str(), &device) &&
      !succeeds(nvml.nvmlDeviceGetHandleByPciBusId_v2, uuid.c_str(), &device)) {
    return std::nullopt;
  }
  Reading reading{.uuid = uuid, .used_bytes = used_bytes(nvml, device)};
  if (Use use{}; succeeds(nvml.nvmlDeviceGetUtilizationRates, device, &use)) {
    reading.use = static_cast<int>(use.gpu);
  }
  // An instance has its own memory, but its card's heat and clocks. Nothing measures its use.
  Device card = card_of(nvml, uuid, device);
  if (unsigned degrees = 0; succeeds(nvml.nvmlDeviceGetTemperature, card, 0, &degrees)) {
    reading.temperature = static_cast<int>(degrees);
  }
  if (unsigned long long mask = 0;
      succeeds(nvml.nvmlDeviceGetCurrentClocksEventReasons, card, &mask) ||
      succeeds(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, card, &mask)) {
    reading.clock_events = static_cast<std::int64_t>(mask);
  }
  if (holders) reading.holders = holders_of(nvml, device);
  return reading;
}

}  // namespace

Inventory take_inventory() {
  const Nvml nvml = open_nvml();
  if (nvml.nvmlInit_v2 == nullptr) return {};
  Inventory inventory{.status = nvml.nvmlInit_v2()};
  unsigned count = 0;
  if (inventory.status != 0 || !succeeds(nvml.nvmlDeviceGetCount_v2, &count)) return inventory;
  inventory.driver = text_from(nvml.nvmlSystemGetDriverVersion);
  for (unsigned index = 0; index < count; ++index) {
    Device device = nullptr;
    if (!succeeds(nvml.nvmlDeviceGetHandleByIndex_v2, index, &device)) continue;
    const bool divided = in_mig_mode(nvml, device);
    const auto instances = divided ? instances_of(nvml, device) : std::vector<Device>{};
    for (Device instance : instances) inventory.cards.push_back(describe_card(nvml, instance));
    if (!instances.empty()) continue;
    Card& card = inventory.cards.emplace_back(describe_card(nvml, device));
    card.bus_id = bus_id_of(nvml, device);
    card.lacks_instances = divided;
  }
  return inventory;
}

void watch_gpus(const WatchGpus& request, ParentLink& parent) {
  const Nvml nvml = open_nvml();
  if (!succeeds(nvml.nvmlInit_v2)) parent.fail({.cause = "NVML does not start"});
  constexpr std::int64_t kQuickReadings = 50;
  for (std::int64_t count = 0;; ++count) {
    Readings all;
    for (const std::string& uuid : request.uuids) {
      if (std::optional<Reading> reading = read_gpu(nvml, uuid, request.holders))
        all.readings.push_back(std::move(*reading));
    }
    parent.send(std::move(all));
    parent.pause(std::chrono::milliseconds(request.holders && count < kQuickReadings ? 200 : 1000));
  }
}

}  // namespace gpurun::probe
