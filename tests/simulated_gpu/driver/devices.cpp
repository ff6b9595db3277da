#include "tests/simulated_gpu/driver/devices.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

// The header maps the name to its second version, but a driver exports both.
#undef cuDeviceGetUuid

namespace gpurun::simulated_driver {
namespace {

using Cards = std::vector<const Card*>;

/// That of driver 570.
constexpr int kFirstCudaWithSeveralInstances = 12080;

/// The card that one entry of CUDA_VISIBLE_DEVICES names, or null. The list's first entry decides
/// whether all are indices, cards' UUIDs or instances' UUIDs.
const Card* named(const Cards& cards, const std::string& entry, const std::string& list) {
  if (const std::string kind = list.substr(0, 4); kind == "GPU-" || kind == "MIG-") {
    const auto matches = [&](const Card* card) { return card->uuid.starts_with(entry); };
    const bool unique = entry.starts_with(kind) && std::ranges::count_if(cards, matches) == 1;
    return unique ? *std::ranges::find_if(cards, matches) : nullptr;
  }
  char* end = nullptr;
  const unsigned long index = std::strtoul(entry.c_str(), &end, 10);
  return end != entry.c_str() && index < cards.size() ? cards[index] : nullptr;
}

Cards unmasked_cards() {
  Cards cards;
  for (const Card& card : host().cards) {
    if (!card.divided) cards.push_back(&card);
    std::ranges::copy(instances_of(card), std::back_inserter(cards));
  }
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  // Buses fall as the index rises.
  if (order && std::string_view(order) == "PCI_BUS_ID") std::ranges::reverse(cards);
  const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!setting) return cards;

  const std::string list = std::string(setting) + ",";
  Cards visible;
  for (std::size_t start = 0; start < list.size(); start = list.find(',', start) + 1) {
    const std::string entry = list.substr(start, list.find(',', start) - start);
    const Card* card = named(cards, entry, list);
    if (!card) break;
    if (std::ranges::count(visible, card) > 0) return {};
    visible.push_back(card);
  }
  return visible;
}

/// An older driver shows the first MIG instance, if there is one, and nothing else.
Cards visible_cards() {
  Cards cards = unmasked_cards();
  const auto instance = std::ranges::find_if(cards, &Card::parent);
  if (instance == cards.end() || host().cuda_version >= kFirstCudaWithSeveralInstances)
    return cards;
  return {*instance};
}

int attribute_of(const Card& card, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return 1'500'000;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return card.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return card.major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return card.minor;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return card.exclusive ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return card.pci_bus;
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT:
      return 0;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE,
             "attribute " + std::to_string(attribute) + " is not simulated");
  }
}

void write_uuid(const Card& card, CUuuid& uuid) {
  std::string digits = card.uuid.substr(4);
  std::erase(digits, '-');
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    uuid.bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  }
}

bool is_stub() { return simulated::has_fault("stub-driver"); }

}  // namespace

const Card& card_of(CUdevice device) {
  if (device < 0 || static_cast<std::size_t>(device) >= the<Cards>().size()) {
    refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device " + std::to_string(device));
  }
  return *the<Cards>()[device];
}

extern "C" {

CUresult cuInit(unsigned flags) {
  return call("cuInit", [&] {
    if (is_stub()) fail(CUDA_ERROR_STUB_LIBRARY);
    require(flags == 0, "the flags must be 0");
    if (is_initialised()) return;
    if (simulated::has_fault("driver-mismatch")) fail(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    the<Cards>() = visible_cards();
    if (simulated::has_fault("no-device") || the<Cards>().empty()) fail(CUDA_ERROR_NO_DEVICE);
    mark_initialised();
  });
}

CUresult cuDriverGetVersion(int* version) {
  if (is_stub()) return CUDA_ERROR_STUB_LIBRARY;
  if (!version) return CUDA_ERROR_INVALID_VALUE;
  *version = host().cuda_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return call("cuDeviceGetCount", [&] { out(count) = static_cast<int>(the<Cards>().size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call("cuDeviceGet", [&] {
    static_cast<void>(card_of(ordinal));
    out(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call("cuDeviceGetName", [&] {
    require(length > 0, "the buffer is empty");
    const Card& card = card_of(device);
    const bool plain = card.parent && simulated::has_fault("mig-plain-name");
    std::snprintf(&out(name), length, "%s", (plain ? *card.parent : card).name.c_str());
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return call("cuDeviceGetPCIBusId", [&] {
    require(length >= 13, "the buffer must hold 13 characters");
    std::snprintf(&out(id), length, "0000:%02X:00.0", card_of(device).pci_bus);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call("cuDeviceGetAttribute",
              [&] { out(value) = attribute_of(card_of(device), attribute); });
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice device) {
  return call("cuDeviceTotalMem", [&] { out(bytes) = card_of(device).memory; });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call("cuDeviceGetUuid", [&] {
    const Card& card = card_of(device);
    const bool of_parent = card.parent && !simulated::has_fault("mig-one-uuid");
    write_uuid(of_parent ? *card.parent : card, out(uuid));
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return call("cuDeviceGetUuid_v2", [&] { write_uuid(card_of(device), out(uuid)); });
}

}  // extern "C"
}  // namespace gpurun::simulated_driver
