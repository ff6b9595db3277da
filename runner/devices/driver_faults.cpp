#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/faults.h"
#include "trainer/backend/cuda/api/driver.h"

namespace gpurun {
namespace {

constexpr int kCudaInsufficientDriver = 35;
constexpr int kCudaInvalidDevice = 101;
constexpr int kNvmlVersionMismatch = 18;
constexpr std::size_t kShortUuid = 12;  // "GPU-8f6e21ab"
/// That of driver 570. An older one shows a process one MIG instance, and no other GPU beside it.
constexpr int kFirstCudaWithSeveralInstances = 12080;

constexpr const char* kReinstallRemedy =
    "restart the machine; if that does not help, install the driver again";
constexpr const char* kContainerRemedy =
    "in a container, start it with the GPUs, as in `docker run --gpus all`";

std::string cards_on_the_bus(const SystemState& system) {
  if (system.pci_cards.empty()) return "";
  if (system.pci_cards.size() == 1) {
    return ", although there is an NVIDIA card at PCI address " + system.pci_cards.front();
  }
  return fmt::format(", although there are {} NVIDIA cards on the PCI bus",
                     system.pci_cards.size());
}

Notice no_driver(const SystemState& system, const std::string& loader_says) {
  Notice notice{"no_driver", "no NVIDIA driver is installed" + cards_on_the_bus(system),
                "install NVIDIA's driver and restart the machine"};
  if (!loader_says.starts_with("libcuda.so.1: cannot open shared object file")) {
    notice.message = "the NVIDIA driver cannot be loaded: " + loader_says;
  } else if (!system.container_option.empty()) {
    // A driver is never installed in a container: its runtime brings the host's.
    notice.message = "this container has no NVIDIA driver" + cards_on_the_bus(system);
    notice.remedy =
        "start it with the host's GPUs, if there are any, by " + system.container_option;
  } else if (system.wsl) {
    notice.message = "WSL has no NVIDIA driver in /usr/lib/wsl/lib";
    notice.remedy =
        "install NVIDIA's driver in Windows, not in Linux, then run `wsl --update` and "
        "`wsl --shutdown`";
  } else if (system.kernel_module) {
    notice.message = "the NVIDIA driver runs, but its library libcuda.so.1 cannot be found";
    notice.remedy = fmt::format("install the driver's CUDA library; {}", kContainerRemedy);
  } else if (system.pci_cards.empty()) {
    notice.remedy = "if this machine has an NVIDIA GPU, install its driver";
  }
  return notice;
}

Notice no_device(const ProbeResults& probed) {
  const SystemState& system = probed.system;
  Notice notice{"no_device", "the NVIDIA driver finds no GPU" + cards_on_the_bus(system),
                fmt::format("see whether `nvidia-smi` lists one; {}; under Slurm, ask for one "
                            "with --gpus",
                            kContainerRemedy)};
  if (!system.pci_cards.empty() && !system.kernel_module && !system.wsl) {
    notice.remedy =
        "the driver's kernel module is not loaded: run `sudo modprobe nvidia`, and if Secure Boot "
        "refuses it, install a signed driver";
  }
  return notice;
}

Notice explain_driver_error(const ProbeResults& probed, const ProbeFailure& failure) {
  switch (failure.status) {
    case cuda::kCUDA_ERROR_STUB_LIBRARY:
      return {"no_driver",
              fmt::format("{} is the CUDA toolkit's stub, not a driver{}",
                          probed.driver->path.empty() ? "libcuda.so.1" : probed.driver->path,
                          cards_on_the_bus(probed.system)),
              "take the stub's folder out of LD_LIBRARY_PATH, and install NVIDIA's driver if "
              "there is none"};
    case kCudaInsufficientDriver:
      return {"driver_too_old", describe_driver(probed) + " is too old to start",
              "install a newer NVIDIA driver"};
    case cuda::kCUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return {"driver_mismatch", failure.cause, kMismatchRemedy};
    case cuda::kCUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return {"driver_mismatch", failure.cause,
              "take CUDA's compat folder out of LD_LIBRARY_PATH, or use a container image whose "
              "CUDA is no newer than the driver's"};
    case cuda::kCUDA_ERROR_SYSTEM_NOT_READY:
      return {"device_fault", failure.cause,
              "run `sudo systemctl start nvidia-fabricmanager`, or ask whoever runs the machine"};
    case cuda::kCUDA_ERROR_UNKNOWN:
      return {"device_fault", failure.cause, kWakeRemedy};
    default:
      return {"device_fault", failure.cause, kReinstallRemedy};
  }
}

/// Entries as the driver reads them: an empty one counts, since it ends the list.
std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream text(list);
  for (std::string entry; std::getline(text, entry, ',');) entries.push_back(entry);
  while (!entries.empty() && entries.back().empty()) entries.pop_back();
  return entries;
}

/// NVML's numbers need not be the driver's, so a card goes by the start of its UUID.
std::string label_of(const probe::Card& card) {
  return fmt::format("{} ({})", card.uuid.substr(0, kShortUuid), card.name);
}

/// How many cards and MIG instances NVML knows that could compute.
std::size_t count_cards(const ProbeResults& probed) {
  return static_cast<std::size_t>(
      std::ranges::count(probed.inventory.cards, false, &probe::Card::lacks_instances));
}

/// Those of them that the driver does not list.
std::vector<std::string> cards_left_out(const ProbeResults& probed) {
  std::vector<std::string> names;
  for (const probe::Card& card : probed.inventory.cards) {
    const auto is_it = [&](const cuda::DeviceInfo& device) { return card.goes_by(device.uuid); };
    if (card.lacks_instances || std::ranges::any_of(probed.devices, is_it)) continue;
    names.push_back(label_of(card));
  }
  // Before driver 470, a MIG instance does not go by NVML's name for it.
  const bool joined = names.size() + probed.devices.size() == count_cards(probed);
  return joined ? names : std::vector<std::string>{};
}

/// What the driver keeps back of its own accord, because it lists a MIG instance.
std::optional<Notice> instance_limit_notice(const ProbeResults& probed) {
  if (!probed.driver ||
      std::ranges::none_of(probed.devices, names_instance, &cuda::DeviceInfo::uuid)) {
    return std::nullopt;
  }
  const std::optional<std::string>& mask = probed.system.visible_devices;
  const std::vector<std::string> entries = split_list(mask.value_or(""));
  const auto names_a_card = [&](const std::string& entry) {
    return is_gpu_uuid(entry) && std::ranges::any_of(probed.inventory.cards, [&](const auto& card) {
             return card.uuid.starts_with(entry);
           });
  };
  if (mask &&
      (entries.size() <= probed.devices.size() || !std::ranges::all_of(entries, names_a_card))) {
    return std::nullopt;
  }
  const std::vector<std::string> left_out = cards_left_out(probed);
  if (left_out.empty()) return std::nullopt;

  const bool old = probed.driver->cuda < kFirstCudaWithSeveralInstances;
  Notice notice{"gpus_left_out",
                fmt::format("{} shows a process {}, which leaves out {}", describe_driver(probed),
                            old ? "one MIG instance and no other GPU"
                                : "one compute instance of each MIG GPU instance, and of a list "
                                  "perhaps only the instances or only the whole cards",
                            and_list(left_out)),
                "to use another, put its UUID alone in CUDA_VISIBLE_DEVICES"};
  if (old) notice.remedy += "; to use several, install NVIDIA driver 570 or newer";
  if (mask) notice.cause = "hidden";
  return notice;
}

}  // namespace

std::optional<Notice> empty_cards_notice(const ProbeResults& probed) {
  std::vector<std::string> names;
  for (const probe::Card& card : probed.inventory.cards) {
    if (card.lacks_instances) names.push_back(label_of(card));
  }
  if (names.empty()) return std::nullopt;
  return Notice{
      "no_device",
      fmt::format("{} {} in MIG mode, with no instance that this process may use", and_list(names),
                  names.size() == 1 ? "is" : "are"),
      "ask whoever runs the machine to create one (`sudo nvidia-smi mig -cgi PROFILE -C`) "
      "or to end MIG mode (`sudo nvidia-smi -mig 0`); give a container an instance, not "
      "its card"};
}

std::optional<Notice> visibility_notice(const ProbeResults& probed) {
  if (std::optional<Notice> limit = instance_limit_notice(probed)) return limit;
  const std::optional<std::string>& value = probed.system.visible_devices;
  const bool no_cards = probed.inventory.status == 0 && count_cards(probed) == 0;
  if (!value || (no_cards && probed.devices.empty())) return std::nullopt;
  const std::vector<std::string> entries = split_list(*value);
  const std::string left_out = and_list(cards_left_out(probed));
  const std::string setting = fmt::format("CUDA_VISIBLE_DEVICES=\"{}\"", *value);
  const std::string remedy =
      "run `unset CUDA_VISIBLE_DEVICES`, or list in it, once each, GPUs' numbers from 0 or "
      "the UUIDs that `nvidia-smi -L` shows";

  if (probed.devices.empty()) {
    return Notice{
        "hidden",
        fmt::format("{} hides every GPU{}", setting, left_out.empty() ? "" : ": " + left_out),
        remedy};
  }
  if (entries.size() > probed.devices.size()) {
    const bool escape = left_out.empty() && count_cards(probed) == probed.devices.size();
    return Notice{escape ? "gpus_left_out" : "hidden",
                  fmt::format("in {}, \"{}\" names no GPU, so the driver ignores the list from "
                              "there on{}",
                              setting, entries[probed.devices.size()],
                              left_out.empty() ? "" : "; that leaves out " + left_out),
                  remedy};
  }
  if (left_out.empty()) return std::nullopt;
  return Notice{"gpus_left_out", fmt::format("{} leaves out {}", setting, left_out), ""};
}

std::optional<Notice> shared_memory_notice(const SystemState& system, std::int64_t gpus) {
  // An estimate: each of a rank's several connections has buffers of about 10 MiB.
  const std::int64_t needed = gpus * (std::int64_t{64} << 20);
  if (gpus < 2 || system.shared_memory_bytes.value_or(needed) >= needed) return std::nullopt;
  return Notice{"small_shared_memory",
                fmt::format("/dev/shm has only {} free, so GPUs that cannot copy to each other "
                            "add up over NCCL's sockets, which is slower",
                            format_bytes(*system.shared_memory_bytes)),
                "start a container with --shm-size=1g; elsewhere, make room in /dev/shm"};
}

std::optional<Notice> diagnose_driver(const ProbeResults& probed) {
  const std::optional<ProbeFailure>& failure = probed.failure;
  if (failure && !probed.built && failure->kind != ProbeFailure::Kind::timed_out) {
    return Notice{"built_without_cuda", "this gpurun has no working GPU probe: " + failure->cause,
                  "install gpurun again, with gpurun-probe in the same folder"};
  }
  if (probed.built && probed.built->images.empty()) {
    return Notice{"built_without_cuda",
                  "this gpurun was built without nvcc and clang, so it has no code for GPUs",
                  "install clang or the CUDA toolkit, and build gpurun again"};
  }
  if (!failure && !probed.devices.empty()) return std::nullopt;

  const std::string cause = failure ? failure->cause : "";
  const std::string unanswered = "the NVIDIA driver was asked to list the GPUs, and " + cause;
  if (failure && failure->kind == ProbeFailure::Kind::timed_out) {
    return Notice{"probe_timeout", unanswered, kTimeoutRemedy};
  }
  if (failure && failure->kind == ProbeFailure::Kind::crashed) {
    return Notice{"device_fault", unanswered, kReinstallRemedy};
  }
  if (!probed.driver) {
    if (cause.find("has no function") == std::string::npos) {
      return no_driver(probed.system, cause);
    }
    return Notice{"driver_too_old", "the NVIDIA driver is older than CUDA 8.0: " + cause,
                  "install NVIDIA driver 367 or newer"};
  }
  const int status = failure ? failure->status : cuda::kCUDA_ERROR_NO_DEVICE;
  if (probed.inventory.status == kNvmlVersionMismatch && status != cuda::kCUDA_ERROR_STUB_LIBRARY) {
    return Notice{"driver_mismatch",
                  fmt::format("the NVIDIA driver's libraries and its kernel module are of "
                              "different versions (CUDA error {}, NVML error {})",
                              status, kNvmlVersionMismatch),
                  kMismatchRemedy};
  }
  if (status != cuda::kCUDA_ERROR_NO_DEVICE && status != kCudaInvalidDevice) {
    return explain_driver_error(probed, *failure);
  }
  // Where NVML cannot start either, the variable is not what keeps the GPUs away.
  const std::optional<Notice> hidden =
      probed.inventory.status.value_or(0) == 0 ? visibility_notice(probed) : std::nullopt;
  return hidden ? *hidden : empty_cards_notice(probed).value_or(no_device(probed));
}

}  // namespace gpurun
