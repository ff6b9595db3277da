#include "tests/simulated_gpu/nvml/nvml.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "tests/simulated_gpu/host/presence.h"

namespace gpurun::simulated_nvml {
namespace {

using simulated::Card;
using simulated::has_fault;
using simulated::Holder;
using simulated::host;

/// The other program on a card. As in a container, its pid names no process here.
constexpr unsigned kOtherPid = 3141592;
constexpr unsigned long long kIdle = 0x1;
constexpr unsigned long long kPowerCap = 0x4;
constexpr unsigned long long kThermal = 0x20;
constexpr unsigned kMostInstances = 7;

std::atomic<pid_t> owner;  // A forked child must initialise the library again.

bool is_ready() { return owner == getpid(); }

std::size_t card_count() { return has_fault("no-device") ? 0 : host().cards.size(); }

Device handle_of(const Card& card) { return reinterpret_cast<Device>(&card); }

/// Calls `answer` with the device's card, once the call is known to be sound.
template <typename Answer>
Status about(Device device, const void* result, const Answer& answer) {
  if (!is_ready()) return Status::uninitialized;
  for (const auto* cards : {&host().cards, &host().instances}) {
    for (const Card& card : *cards) {
      if (handle_of(card) == device && result) return answer(card);
    }
  }
  return Status::invalid_argument;
}

/// For what only a physical card can say.
template <typename Answer>
Status about_card(Device device, const void* result, const Answer& answer) {
  return about(device, result, [&](const Card& card) {
    return card.parent ? Status::invalid_argument : answer(card);
  });
}

/// For memory and processes. Those of a whole card in MIG mode are for its administrator.
template <typename Answer>
Status about_users(Device device, const void* result, const Answer& answer) {
  return about(device, result, [&](const Card& card) {
    return card.divided ? Status::no_permission : answer(card);
  });
}

template <typename T, typename Read>
auto storing(T* result, Read read) {
  return [=](const Card& card) {
    *result = read(card);
    return Status::success;
  };
}

template <typename T, typename Read>
Status get(Device device, T* result, const Read& read) {
  return about_card(device, result, storing(result, read));
}

template <typename Matches>
Status find_device(const char* key, Device* device, const Matches& matches) {
  if (!is_ready()) return Status::uninitialized;
  if (!key || !device) return Status::invalid_argument;
  for (std::size_t i = 0; i < card_count(); ++i) {
    if (!matches(host().cards[i])) continue;
    *device = handle_of(host().cards[i]);
    return Status::success;
  }
  return Status::not_found;
}

Status write_text(const std::string& text, char* buffer, unsigned length) {
  if (text.size() >= length) return Status::insufficient_size;
  std::memcpy(buffer, text.c_str(), text.size() + 1);
  return Status::success;
}

std::vector<Holder> all_holders(const Card& card) {
  std::vector<Holder> holders = holders_of(card);
  if (card.free < card.memory && !card.has_recovered())
    holders.insert(holders.begin(), {kOtherPid, card.memory - card.free});
  return holders;
}

bool is_busy(const Card& card) {
  const auto is_held = [](const Card* part) { return !all_holders(*part).empty(); };
  return is_held(&card) || std::ranges::any_of(instances_of(card), is_held);
}

template <typename Entry>
Status list_processes(Device device, unsigned* count, Entry* entries) {
  return about_users(device, count, [&](const Card& card) {
    const std::vector<Holder> holders = all_holders(card);
    const unsigned room = *count;
    *count = static_cast<unsigned>(holders.size());
    if (room < holders.size()) return Status::insufficient_size;
    if (!entries && !holders.empty()) return Status::invalid_argument;
    for (const Holder& holder : holders) *entries++ = {holder.pid, holder.bytes};
    return Status::success;
  });
}

/// No card drives a display.
Status list_nothing(Device device, unsigned* count) {
  return about_users(device, count, storing(count, [](const Card&) { return 0U; }));
}

Memory memory_of(const Card& card) {
  std::size_t used = 0;
  for (const Holder& holder : all_holders(card)) used = std::min(used + holder.bytes, card.memory);
  return {card.memory, card.memory - used, used};
}

Pci pci_of(const Card& card) {
  Pci pci{.bus = static_cast<unsigned>(card.pci_bus), .device_id = 0x10de};
  std::snprintf(pci.legacy_bus_id, sizeof pci.legacy_bus_id, "0000:%02X:00.0", pci.bus & 0xffU);
  std::snprintf(pci.bus_id, sizeof pci.bus_id, "0000%s", pci.legacy_bus_id);
  return pci;
}

}  // namespace

extern "C" {

Status nvmlInit_v2() {
  if (has_fault("stub-driver")) return Status::driver_not_loaded;
  if (has_fault("driver-mismatch")) return Status::version_mismatch;
  owner = getpid();
  return Status::success;
}

Status nvmlSystemGetDriverVersion(char* version, unsigned length) {
  if (!is_ready()) return Status::uninitialized;
  return version ? write_text(host().driver, version, length) : Status::invalid_argument;
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  if (!is_ready()) return Status::uninitialized;
  if (!count) return Status::invalid_argument;
  *count = static_cast<unsigned>(card_count());
  return Status::success;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  if (!is_ready()) return Status::uninitialized;
  if (index >= card_count() || !device) return Status::invalid_argument;
  *device = handle_of(host().cards[card_count() - 1 - index]);  // In the order of their buses.
  return Status::success;
}

Status nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  const Status status =
      find_device(uuid, device, [&](const Card& card) { return card.uuid == uuid; });
  if (status != Status::not_found) return status;
  for (const Card& instance : host().instances) {
    if (instance.uuid != uuid) continue;
    *device = handle_of(instance);
    return Status::success;
  }
  return status;
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* id, Device* device) {
  return find_device(id, device, [&](const Card& card) {
    const Pci pci = pci_of(card);
    return strcasecmp(id, pci.legacy_bus_id) == 0 || strcasecmp(id, pci.bus_id) == 0;
  });
}

Status nvmlDeviceGetName(Device device, char* name, unsigned length) {
  return about(device, name, [&](const Card& card) { return write_text(card.name, name, length); });
}

Status nvmlDeviceGetUUID(Device device, char* uuid, unsigned length) {
  return about(device, uuid, [&](const Card& card) { return write_text(card.uuid, uuid, length); });
}

Status nvmlDeviceGetPciInfo_v2(Device device, Pci* pci) {
  return about_card(device, pci, [&](const Card& card) {
    const Pci whole = pci_of(card);
    std::memcpy(pci, &whole, offsetof(Pci, bus_id));
    return Status::success;
  });
}

Status nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  return about_users(device, memory, storing(memory, memory_of));
}

Status nvmlDeviceGetComputeRunningProcesses(Device device, unsigned* count, OldProcess* entries) {
  return list_processes(device, count, entries);
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* entries) {
  return list_processes(device, count, entries);
}

Status nvmlDeviceGetGraphicsRunningProcesses(Device device, unsigned* count, OldProcess*) {
  return list_nothing(device, count);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, Process*) {
  return list_nothing(device, count);
}

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  return about_card(device, pending ? current : nullptr, [&](const Card& card) {
    if (card.major != 9) return Status::not_supported;
    *current = *pending = card.divided ? 1 : 0;
    return Status::success;
  });
}

Status nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count) {
  return get(device, count, [](const Card& card) { return card.major == 9 ? kMostInstances : 0U; });
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* instance) {
  return about_card(device, static_cast<void*>(instance), [&](const Card& card) {
    if (!card.divided) return Status::not_supported;
    if (index >= kMostInstances) return Status::invalid_argument;
    // Destroyed instances leave gaps, so the free places come first.
    const std::vector<const Card*> instances = instances_of(card);
    const std::size_t first = kMostInstances - instances.size();
    if (index < first) return Status::not_found;
    *instance = handle_of(*instances[index - first]);
    return Status::success;
  });
}

Status nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device instance, Device* device) {
  return about(instance, static_cast<void*>(device), [&](const Card& card) {
    if (!card.parent) return Status::invalid_argument;
    *device = handle_of(*card.parent);
    return Status::success;
  });
}

// Nothing here is measured: a card has one set of readings while it is in use, and one at rest.

Status nvmlDeviceGetUtilizationRates(Device device, Utilization* rates) {
  return about_card(device, rates, [&](const Card& card) {
    if (card.divided) return Status::not_supported;
    *rates = is_busy(card) ? Utilization{87, 41} : Utilization{};
    return Status::success;
  });
}

Status nvmlDeviceGetTemperature(Device device, int sensor, unsigned* celsius) {
  if (sensor != 0) return Status::invalid_argument;
  return get(device, celsius,
             [](const Card& card) { return card.throttled ? 91U : (is_busy(card) ? 64U : 33U); });
}

Status nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* reasons) {
  return get(device, reasons, [](const Card& card) {
    return card.throttled ? kPowerCap | kThermal : (is_busy(card) ? 0 : kIdle);
  });
}

Status nvmlDeviceGetCurrentClocksEventReasons(Device device, unsigned long long* reasons) {
  return nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}

}  // extern "C"
}  // namespace gpurun::simulated_nvml
