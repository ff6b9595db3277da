#include "runner/plan/command_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "common/text/error_text.h"
#include "common/text/formatting.h"
#include "runner/devices/mig.h"
#include "runner/plan/cpu_assignment.h"
#include "runner/plan/fallbacks.h"
#include "runner/plan/gpu_choice.h"
#include "runner/plan/host_routes.h"

namespace gpurun {
namespace {

using Device = ResourcesSpec::Device;

/// An inherited mask stays as it is unless it shows other GPUs, or in another order.
std::optional<std::string> mask_for(const Job& job, const GpuSurvey& survey,
                                    const std::vector<Gpu>& gpus) {
  if (job.resources.device == Device::cpu) return "";
  // What keeps gpurun from every GPU need not keep the program from them.
  if (!survey.obstacles.empty()) return std::nullopt;
  if (std::ssize(gpus) == survey.visible && std::ranges::is_sorted(gpus, {}, &Gpu::index)) {
    return std::nullopt;
  }
  if (std::ranges::any_of(gpus, &std::string::empty, &Gpu::mask_entry)) return std::nullopt;
  return joined(gpus, ",", &Gpu::mask_entry);
}

/// The program brings its own code, which may run on a GPU that gpurun's kernels do not.
void admit_untested_gpus(Hardware& hardware) {
  for (HostHardware& one : hardware.hosts) {
    for (Gpu& gpu : one.survey.gpus) {
      const Notice obstacle = gpu.obstacle.value_or(Notice{});
      if (obstacle.cause != "built_without_cuda" && obstacle.cause != "driver_too_old" &&
          obstacle.cause != "unsupported_device") {
        continue;
      }
      one.survey.notices.push_back({.cause = "gpu_untested",
                                    .message = fmt::format("the program gets {} untested: {}",
                                                           label_of(gpu), obstacle.message)});
      gpu.obstacle.reset();
    }
  }
}

class CommandPlacement {
 public:
  CommandPlacement(const Job& job, const Hardware& hardware, WithoutGpus without_gpus)
      : job_(job),
        hardware_(hardware),
        without_gpus_(without_gpus),
        fallbacks_(hardware.names_hosts),
        notices_(hardware.names_hosts),
        warnings_(hardware.names_hosts) {}

  CommandPlan place() && {
    const std::vector<std::vector<Gpu>> gpus = choose();
    const bool on_gpus = !std::ranges::all_of(gpus, &std::vector<Gpu>::empty);
    refuse_gpu_fallback(job_, fallbacks_.all(), on_gpus);
    if (!on_gpus) plan_.reason = reason_for_cpu(job_, hardware_);
    if (!on_gpus && without_gpus_ == WithoutGpus::refuse) {
      refuse_fallbacks(fallbacks_.all(), job_.experiment.places.of("resources.workers"),
                       "one worker for each GPU is asked for, and no GPU is usable",
                       "give a number or `auto`, to run on what there is");
    }
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      if (on_gpus && gpus[i].empty()) {
        fallbacks_.add(hardware_.hosts[i].host.name, host_without_gpu());
      } else {
        add_host(hardware_.hosts[i], gpus[i]);
      }
    }
    fallbacks_.append_to(plan_.fallbacks);
    notices_.append_to(plan_.notices);
    warnings_.append_to(plan_.warnings);
    return std::move(plan_);
  }

 private:
  std::vector<std::vector<Gpu>> choose() {
    // A worker may drive several GPUs, so their number limits nothing.
    ResourcesSpec resources = job_.resources;
    resources.workers.reset();
    std::vector<std::vector<Gpu>> gpus;
    for (const auto& [host, survey] : hardware_.hosts) {
      ChosenGpus chosen;
      if (resources.device != Device::cpu) chosen = choose_gpus(resources, survey);
      fallbacks_.add(host.name, chosen.fallbacks);
      notices_.add(host.name, chosen.notices);
      gpus.push_back(std::move(chosen.gpus));
    }
    return gpus;
  }

  [[nodiscard]] int count_workers(const Host& host, std::size_t gpus) const {
    const ResourcesSpec& resources = job_.resources;
    if (!resources.per_gpu) return static_cast<int>(resources.workers.value_or(1));
    if (gpus > 0) return static_cast<int>(gpus);
    return without_gpus_ == WithoutGpus::one_per_cpu ? usable_cpus(host) : 1;
  }

  void add_host(const HostHardware& hardware, const std::vector<Gpu>& gpus) {
    const Host& host = hardware.host;
    const int workers = count_workers(host, gpus.size());
    ResourcesSpec resources = job_.resources;
    resources.workers = workers;
    const CpuAssignment cpus = divide_cpus(resources, host);
    notices_.add(host.name, cpus.notices);
    // Libraries count the cores in the affinity mask, but know nothing of a quota.
    const bool divides = resources.threads || cpus.threads < host.cores() || workers > 1;
    plan_.devices.push_back({.gpus = gpus,
                             .mask = mask_for(job_, hardware.survey, gpus),
                             .threads = divides ? std::optional(cpus.threads) : std::nullopt,
                             .in_bus_order = hardware.survey.in_bus_order && !gpus.empty()});
    plan_.hosts.push_back({.name = host.name,
                           .first_rank = static_cast<int>(plan_.workers.size()),
                           .workers = workers,
                           .visible_gpus = hardware.survey.visible});
    for (std::size_t local = 0; std::cmp_less(local, workers); ++local) {
      PlannedWorker& worker =
          plan_.workers.emplace_back(PlannedWorker{.host = host.name,
                                                   .device = "cpu",
                                                   .name = host.cpu_name,
                                                   .role = {.threads = cpus.threads}});
      if (gpus.empty()) continue;
      worker.gpu = gpus[local % gpus.size()];
      worker.device = "gpu";
      worker.name = gpus[local % gpus.size()].name;
    }
    if (gpus.size() > 1) check_links(hardware, plan_.devices.back());
    check_instances(host.name, plan_.devices.back());
    if (gpus.empty() || workers <= std::ssize(gpus)) return;
    warnings_.add(host.name,
                  {.cause = "gpus_shared",
                   .message = fmt::format("{} workers have {}: one that takes LOCAL_RANK for its "
                                          "GPU's number finds none, and NCCL refuses two on one",
                                          workers, pluralize(std::ssize(gpus), "GPU")),
                   .remedy = "start one worker for each GPU: `workers: per_gpu`, or "
                             "--nproc-per-node gpu"});
  }

  void check_instances(const std::string& host, const CommandDevices& devices) {
    if (const std::vector<Gpu> siblings = siblings_among(devices.gpus); !siblings.empty()) {
      warnings_.add(host, {.cause = "gpus_shared",
                           .message = describe_siblings(siblings) +
                                      ", and NCCL refuses two workers on one card",
                           .remedy = "use the backend gloo, or name one instance of each card in "
                                     "resources.gpus"});
    }
    if (!devices.mask || !mixes_cards_and_instances(devices.gpus)) return;
    warnings_.add(host, {.cause = "hidden",
                         .message = "the program's CUDA_VISIBLE_DEVICES names both whole cards and "
                                    "MIG instances, and the driver may show it only the first kind",
                         .remedy = "name GPUs of one kind in resources.gpus"});
  }

  void check_links(const HostHardware& hardware, CommandDevices& devices) {
    const std::vector<std::string>& failures = hardware.survey.link_failures;
    if (failures.empty()) return;
    const auto all_reduce = static_cast<AllReduceMode>(failures.size());
    if (all_reduce == AllReduceMode::mpi) {
      warnings_.add(hardware.host.name,
                    {.cause = "collective_failed",
                     .message = "NCCL could not add up between the GPUs in a test, so the program "
                                "may hang: " +
                                failures.front(),
                     .remedy = "run `gpurun doctor`; the backend gloo does without NCCL"});
      return;
    }
    devices.all_reduce = all_reduce;
    const bool both = all_reduce == AllReduceMode::no_shared_memory;
    fallbacks_.add(
        hardware.host.name,
        {.cause = "collective_failed",
         .message = fmt::format("NCCL is set to do without peer-to-peer copies{}, since a test "
                                "failed with them: {}",
                                both ? " or shared memory" : "", failures.front()),
         .remedy = both ? "make room in /dev/shm; give a container --shm-size=8g"
                        : "ask the host's administrator about the IOMMU and PCIe ACS; "
                          "NCCL_P2P_DISABLE=1 saves the test"});
  }

  const Job& job_;
  const Hardware& hardware_;
  WithoutGpus without_gpus_;
  HostNotices fallbacks_;
  HostNotices notices_;
  HostNotices warnings_;
  CommandPlan plan_;
};

}  // namespace

GpusOnHosts CommandPlan::given_gpus() const {
  GpusOnHosts given;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    for (const Gpu& gpu : devices[i].gpus) given.emplace_back(hosts[i].name, gpu);
  }
  return given;
}

void judge_gpus_for_command(const Job& job, Hardware& hardware) {
  admit_untested_gpus(hardware);
  for (HostHardware& one : hardware.hosts) {
    for (Gpu& gpu : one.survey.gpus) {
      // One that gpurun's kernels could not test has no figure.
      const std::int64_t quarter = gpu.total_bytes / job.resources.runs_per_gpu / 4;
      if (!gpu.usable() || gpu.free_bytes == 0 || gpu.free_bytes >= quarter) continue;
      gpu.busy = true;
      gpu.obstacle = {
          "device_busy",
          fmt::format("{} has only {} of {} free{}{}", label_of(gpu), format_bytes(gpu.free_bytes),
                      format_bytes(gpu.total_bytes), gpu.holders.empty() ? "" : ": ", gpu.holders),
          "if that is enough, name it in resources.gpus, and set resources.wait to 0s"};
    }
  }
}

CommandPlan make_command_plan(const Job& job, Hardware hardware, WithoutGpus without_gpus) {
  admit_untested_gpus(hardware);
  CommandPlan plan = CommandPlacement(job, hardware, without_gpus).place();
  if (!join_hosts(job, hardware, plan)) {
    give_up_network(job, plan, hardware);
    plan = CommandPlacement(job, hardware, without_gpus).place();
  }
  add_host_notices(hardware, plan);
  return plan;
}

}  // namespace gpurun
