#include "runner/supervise/next_fallback.h"

#include <fmt/core.h>

#include <array>

#include "common/core/subnet.h"
#include "common/text/formatting.h"
#include "runner/supervise/failed_gpus.h"

namespace gpurun {
namespace {

void step_down_from_network(Hardware& hardware, const Plan& plan, const Diagnosis& failure) {
  const std::string why = fmt::format("({}: {})", failure.where, first_line(failure.cause));
  if (plan.srun) {
    hardware.srun = false;
    hardware.losses.push_back(
        {.cause = "pmix_failed",
         .message = "mpirun starts the workers, since they did not join under srun " + why,
         .remedy = "logs/launcher.log has srun's account, for the cluster's administrator"});
    return;
  }
  ++hardware.failed_networks;
  const NetworkInterface& interface = plan.hosts.front().interface;
  hardware.losses.push_back(
      {.cause = "network_failed",
       .message = fmt::format("the workers did not join over {} ({}) {}", interface.name,
                              Subnet{interface.address, interface.prefix}.text(), why),
       .remedy = plan.has_spare_network
                     ? "if another network works, resources.network saves this attempt"
                     : "logs/launcher.log has Open MPI's account"});
}

void step_down_from_nccl(Hardware& hardware, const Plan& plan, const Diagnosis& failure) {
  struct Step {
    AllReduceMode next;
    const char* consequence;
    const char* remedy;
  };
  constexpr std::array kSteps = {
      Step{AllReduceMode::no_peer_to_peer, "NCCL starts again without peer-to-peer copies",
           "if that works, ask the host's administrator about the IOMMU and PCIe ACS; "
           "NCCL_P2P_DISABLE=1 saves "
           "this first attempt"},
      Step{AllReduceMode::no_shared_memory,
           "NCCL starts again without peer-to-peer copies or shared memory",
           "if that works, make room in /dev/shm; give a container --shm-size=1g --ulimit "
           "memlock=-1"},
      Step{AllReduceMode::mpi, "gradients go through host memory, which is slower",
           "run `gpurun doctor`; NCCL_DEBUG=INFO puts NCCL's account in the logs"}};
  const Step& step = kSteps.at(static_cast<std::size_t>(plan.all_reduce));
  hardware.all_reduce = step.next;
  hardware.all_reduce_fallbacks.push_back(
      {.cause = "collective_failed",
       .message =
           fmt::format("{} ({}: {})", step.consequence, failure.where, first_line(failure.cause)),
       .remedy = step.remedy});
}

}  // namespace

std::optional<Hardware> next_fallback(Hardware hardware, const Plan& plan,
                                      const AttemptResult& result) {
  if (result.trained || result.signal != 0) return std::nullopt;
  if (result.unjoined) {
    step_down_from_network(hardware, plan, result.failure.front());
    return hardware;
  }
  if (!result.culprit || result.culprit->killed) return std::nullopt;
  const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(result.culprit->rank));
  const std::optional<Gpu>& gpu = worker.gpu;
  const Stage stage = result.culprit->stage;
  if (!gpu || stage == Stage::joining) return std::nullopt;

  const Diagnosis& failure = result.failure.front();
  const bool device_may_be_why =
      failure.fault == Fault::peer_lost || failure.fault == Fault::missing_resource;
  if (plan.uses_nccl() && (failure.fault == Fault::collective_failed ||
                           (stage == Stage::connecting && device_may_be_why))) {
    step_down_from_nccl(hardware, plan, failure);
  } else if (failure.fault == Fault::device_fault || device_may_be_why) {
    exclude_gpu_that_did_not_start(hardware.survey_of(worker.host), *gpu, failure);
  } else {
    return std::nullopt;
  }
  return hardware;
}

}  // namespace gpurun
