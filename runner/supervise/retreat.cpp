#include "runner/supervise/retreat.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runner/plan/gpu_choice.h"

namespace gpurun {
namespace {

/// Without the quoted end of a log.
std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

void step_down_from_nccl(GpuOffer& offer, const Plan& plan, const Diagnosis& failure) {
  struct Step {
    Rung next;
    const char* consequence;
    const char* remedy;
  };
  constexpr std::array kSteps = {
      Step{Rung::no_peer_to_peer, "NCCL starts again without peer-to-peer copies",
           "if that works, ask the host's administrator about the IOMMU and PCIe ACS; "
           "NCCL_P2P_DISABLE=1 saves "
           "this first attempt"},
      Step{Rung::no_shared_memory, "NCCL starts again without peer-to-peer copies or shared memory",
           "if that works, make room in /dev/shm; give a container --shm-size=1g --ulimit "
           "memlock=-1"},
      Step{Rung::mpi, "gradients go through host memory over MPI, which is slower",
           "run `gpurun doctor`; NCCL_DEBUG=INFO puts NCCL's account in the logs"}};
  const Step& step = kSteps.at(static_cast<std::size_t>(plan.rung));
  offer.rung = step.next;
  offer.retreats.push_back({.cause = "collective_failed",
                            .message = fmt::format("{} ({}: {})", step.consequence, failure.where,
                                                   first_line(failure.cause)),
                            .remedy = step.remedy});
}

void give_up_gpu(GpuOffer& offer, const Gpu& gpu, const Diagnosis& failure) {
  const auto found = std::ranges::find(offer.survey.gpus, gpu.uuid, &Gpu::uuid);
  ensure(found != offer.survey.gpus.end(), "a planned GPU was surveyed");
  found->obstacle = {
      .cause = failure.fault == Fault::missing_resource ? "out_of_memory" : "device_fault",
      .message = fmt::format("{} passed its test, but failed before the first step: {}",
                             label_of(gpu), first_line(failure.cause)),
      .remedy = failure.fault == Fault::peer_lost
                    ? "read that rank's log in the run folder, and run `gpurun doctor`"
                    : failure.remedy};
}

}  // namespace

std::optional<GpuOffer> retreat(GpuOffer offer, const Plan& plan, const Ending& ending) {
  if (ending.trained || ending.signal != 0 || !ending.culprit || ending.culprit->killed) {
    return std::nullopt;
  }
  const std::optional<Gpu>& gpu =
      plan.workers.at(static_cast<std::size_t>(ending.culprit->rank)).gpu;
  const Stage stage = ending.culprit->stage;
  if (!gpu || stage == Stage::joining) return std::nullopt;

  const Diagnosis& failure = ending.failure.front();
  const bool device_may_be_why =
      failure.fault == Fault::peer_lost || failure.fault == Fault::missing_resource;
  if (plan.uses_nccl() && (failure.fault == Fault::collective_failed ||
                           (stage == Stage::connecting && device_may_be_why))) {
    step_down_from_nccl(offer, plan, failure);
  } else if (failure.fault == Fault::device_fault || device_may_be_why) {
    give_up_gpu(offer, *gpu, failure);
  } else {
    return std::nullopt;
  }
  return offer;
}

std::vector<Diagnosis> name_devices(const Plan& plan, const Ending& ending) {
  std::vector<Diagnosis> failure = ending.failure;
  if (!ending.culprit) return failure;
  if (const auto& gpu = plan.workers.at(static_cast<std::size_t>(ending.culprit->rank)).gpu) {
    failure.front().where += fmt::format(" on GPU {} ({}, {})", gpu->index, gpu->name, gpu->uuid);
  }
  return failure;
}

}  // namespace gpurun
