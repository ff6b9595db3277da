#include <fmt/core.h>

#include <algorithm>

#include "runner/devices/faults.h"
#include "runner/devices/library_choice.h"
#include "runner/devices/system_file.h"
#include "runner/devices/versions.h"

namespace gpurun {
namespace {

/// Without a mask the driver has listed all that a process here can reach, also within a cgroup or
/// a container. A number cannot name a MIG instance, and beside one it may name any card.
bool can_number_by_bus(const ProbeResults& probed) {
  const auto is_divided = [](const probe::Card& card) {
    return card.lacks_instances || names_instance(card.uuid);
  };
  return !probed.system.visible_devices &&
         std::ranges::none_of(probed.inventory.cards, is_divided) &&
         std::ranges::none_of(probed.devices, names_instance, &cuda::DeviceInfo::uuid);
}

/// A number wherever one is sure, since many programs read the mask as numbers.
std::string mask_entry_of(const cuda::DeviceInfo& device, const ProbeResults& probed) {
  if (can_number_by_bus(probed)) {
    return std::to_string(std::ranges::count_if(probed.devices, [&](const cuda::DeviceInfo& other) {
      return other.bus_id < device.bus_id;
    }));
  }
  // A mask hides the cards that a new numbering would have to count. Its own entries still hold.
  const std::string mask = probed.system.visible_devices.value_or("");
  const std::vector<std::string_view> entries = split(mask, ',');
  if (!names_instance(device.uuid) && device.ordinal < std::ssize(entries)) {
    return std::string(entries[static_cast<std::size_t>(device.ordinal)]);
  }
  return is_gpu_uuid(device.uuid) ? device.uuid : "";
}

Gpu gpu_of(const GpuTest& test, const ProbeResults& probed) {
  const cuda::DeviceInfo& device = test.device;
  const std::optional<Notice> obstacle = diagnose_gpu(test, probed);
  return {.index = device.ordinal,
          .uuid = device.uuid,
          .name = device.name,
          .bus_id = device.bus_id,
          .capability = device.capability,
          .multiprocessors = device.multiprocessors,
          .clock_khz = device.clock_khz,
          .total_bytes = device.total_bytes,
          .free_bytes = test.free_bytes,
          .cpus = test.cpus,
          .kernels = test.kernels,
          .cublas = test.cublas,
          .cudnn = test.cudnn,
          .holders = describe_holders(device.uuid, probed),
          .obstacle = obstacle,
          .mask_entry = mask_entry_of(device, probed),
          .held = test.held,
          .busy = obstacle && obstacle->cause == "device_busy" &&
                  !diagnose_untested_gpu(device, probed),
          .tenants = test.tenants,
          .used_bytes = used_bytes_of(device.uuid, probed),
          .miscomputes = test.failure && test.failure->kind == ProbeFailure::Kind::wrong};
}

}  // namespace

std::string describe_driver(const ProbeResults& probed) {
  const std::string& release = probed.inventory.driver;
  return fmt::format("{} (CUDA {})", release.empty() ? "the driver" : "driver " + release,
                     format_cuda(probed.driver ? probed.driver->cuda : 0));
}

GpuSurvey diagnose_gpus(const ProbeResults& probed) {
  GpuSurvey survey{.driver = probed.inventory.driver,
                   .driver_cuda = probed.driver ? probed.driver->cuda : 0,
                   .visible = static_cast<int>(probed.devices.size())};
  if (std::optional<Notice> obstacle = diagnose_driver(probed)) {
    survey.obstacles.push_back(std::move(*obstacle));
    return survey;
  }
  survey.in_bus_order = can_number_by_bus(probed);
  if (std::optional<Notice> notice = visibility_notice(probed)) {
    (notice->cause == "hidden" ? survey.losses : survey.notices).push_back(std::move(*notice));
  }
  if (std::optional<Notice> notice = empty_cards_notice(probed)) {
    survey.notices.push_back(std::move(*notice));
  }

  std::vector<const GpuTest*> usable;
  for (const GpuTest& test : probed.tests) {
    if (survey.gpus.emplace_back(gpu_of(test, probed)).usable()) usable.push_back(&test);
  }
  if (usable.empty()) return survey;
  if (const LibraryCopy* nccl = common_nccl(usable, probed)) {
    survey.nccl = {.path = nccl->path, .version = format_library_version(nccl->version)};
    if (auto notice = shared_memory_notice(probed.system, std::ssize(usable))) {
      survey.library_notices.push_back({.library = "nccl", .notice = std::move(*notice)});
    }
  }
  for (const std::string& library : probed.needed) {
    std::ranges::move(library_notices(library, usable, probed),
                      std::back_inserter(survey.library_notices));
  }
  return survey;
}

}  // namespace gpurun
