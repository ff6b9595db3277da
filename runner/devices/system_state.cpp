#include "runner/devices/system_state.h"

#include <algorithm>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/schema/node.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::string container_option(const Environment& environment, const fs::path& root) {
  if (path_exists(root / ".singularity.d")) return "`apptainer run --nv`";
  if (environment("KUBERNETES_SERVICE_HOST")) return "a limit on `nvidia.com/gpu` in its pod";
  if (path_exists(root / "run/.containerenv")) {
    return "`docker run --gpus all` or `podman run --device nvidia.com/gpu=all`";
  }
  return path_exists(root / ".dockerenv") ? "`docker run --gpus all`" : "";
}

}  // namespace

SystemState read_system_state(const Environment& environment, const fs::path& root) {
  std::error_code error;
  const std::string kernel =
      schema::lowercase(read_file_or_empty(root / "proc/sys/kernel/osrelease"));
  SystemState system{.visible_devices = environment("CUDA_VISIBLE_DEVICES"),
                     .kernel_module = path_exists(root / "sys/module/nvidia") ||
                                      path_exists(root / "proc/driver/nvidia"),
                     .wsl = kernel.find("microsoft") != std::string::npos,
                     .container_option = container_option(environment, root)};
  if (const fs::space_info space = fs::space(root / "dev/shm", error); !error) {
    system.shared_memory_bytes = static_cast<std::int64_t>(space.available);
  }
  for (const fs::path& device : list_folder(root / "sys/bus/pci/devices")) {
    // NVIDIA's display and 3D controllers; not the sound chips beside them.
    if (read_file_or_empty(device / "vendor").starts_with("0x10de") &&
        read_file_or_empty(device / "class").starts_with("0x03")) {
      system.pci_cards.push_back(device.filename().string());
    }
  }
  std::ranges::sort(system.pci_cards);
  return system;
}

std::vector<int> cpus_near(const std::string& bus_id, const std::vector<int>& allowed,
                           const fs::path& root) {
  // Linux writes the domain with four digits, and NVIDIA sometimes with eight.
  std::string name = schema::lowercase(bus_id);
  if (name.find(':') == 8 && name.starts_with("0000")) name.erase(0, 4);
  const std::string list =
      read_file_or_empty(root / "sys/bus/pci/devices" / name / "local_cpulist");
  std::vector<int> near;
  for (const std::string_view range : split(list, ',')) {  // "0-15,32-47"
    const auto first = leading_number(range);
    const auto last = leading_number(range.substr(range.find('-') + 1));
    std::ranges::copy_if(allowed, std::back_inserter(near),
                         [&](int cpu) { return first && last && *first <= cpu && cpu <= *last; });
  }
  return near;
}

}  // namespace gpurun
