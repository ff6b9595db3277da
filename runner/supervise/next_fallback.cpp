#include "runner/supervise/next_fallback.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/subnet.h"
#include "common/text/lists.h"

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
  const Interface& interface = plan.hosts.front().interface;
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

void give_up_gpu(GpuSurvey& survey, const Gpu& gpu, const Diagnosis& failure) {
  const auto found = std::ranges::find(survey.gpus, gpu.uuid, &Gpu::uuid);
  ensure(found != survey.gpus.end(), "a planned GPU was surveyed");
  found->obstacle = {
      .cause = failure.fault == Fault::missing_resource ? "out_of_memory" : "device_fault",
      .message = fmt::format("{} passed its test, but failed before the first step: {}",
                             label_of(gpu), first_line(failure.cause)),
      .remedy = failure.fault == Fault::peer_lost
                    ? "read that rank's log in the run folder, and run `gpurun doctor`"
                    : failure.remedy};
}

}  // namespace

std::optional<Hardware> next_fallback(Hardware hardware, const Plan& plan,
                                      const AttemptResult& ending) {
  if (ending.trained || ending.signal != 0) return std::nullopt;
  if (ending.unjoined) {
    step_down_from_network(hardware, plan, ending.failure.front());
    return hardware;
  }
  if (!ending.culprit || ending.culprit->killed) return std::nullopt;
  const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(ending.culprit->rank));
  const std::optional<Gpu>& gpu = worker.gpu;
  const Stage stage = ending.culprit->stage;
  if (!gpu || stage == Stage::joining) return std::nullopt;

  const Diagnosis& failure = ending.failure.front();
  const bool device_may_be_why =
      failure.fault == Fault::peer_lost || failure.fault == Fault::missing_resource;
  if (plan.uses_nccl() && (failure.fault == Fault::collective_failed ||
                           (stage == Stage::connecting && device_may_be_why))) {
    step_down_from_nccl(hardware, plan, failure);
  } else if (failure.fault == Fault::device_fault || device_may_be_why) {
    give_up_gpu(hardware.survey_of(worker.host), *gpu, failure);
  } else {
    return std::nullopt;
  }
  return hardware;
}

std::vector<Diagnosis> name_devices(const Plan& plan, const AttemptResult& ending) {
  std::vector<Diagnosis> failure = ending.failure;
  if (!ending.culprit) return failure;
  const PlannedWorker& worker = plan.workers.at(static_cast<std::size_t>(ending.culprit->rank));
  if (plan.names_hosts) failure.front().where += " on " + worker.host;
  if (const auto& gpu = worker.gpu) {
    failure.front().where += fmt::format(" on GPU {} ({}, {})", gpu->index, gpu->name, gpu->uuid);
  }
  return failure;
}

}  // namespace gpurun
