#include "runner/plan/gpu_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runner/plan/gpu_choice.h"
#include "runner/plan/memory_fit.h"
#include "trainer/core/error.h"
#include "trainer/core/shares.h"
#include "trainer/core/units.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20;
// What a process takes on a GPU beside its own allocations. The survey's figure has one context
// in it; the rest comes later.
constexpr std::int64_t kContextBytes = 512 * kMiB;
constexpr std::int64_t kGraphAndKernelBytes = 64 * kMiB;
constexpr std::int64_t kCublasCodeBytes = 64 * kMiB;
constexpr std::int64_t kCudnnCodeBytes = 192 * kMiB;
constexpr std::int64_t kNcclBytes = 512 * kMiB;

/// What each of `sharers` workers may allocate of `free` bytes.
std::int64_t room_in(std::int64_t free, const GpuRole& role, std::int64_t sharers) {
  const std::int64_t margin = kGraphAndKernelBytes + (role.cublas.empty() ? 0 : kCublasCodeBytes) +
                              (role.cudnn.empty() ? 0 : kCudnnCodeBytes) +
                              (role.nccl.empty() ? 0 : kNcclBytes);
  return (free - free / 50 - (sharers - 1) * kContextBytes) / sharers - margin;
}

Notice describe_lack(const Gpu& gpu, const MemoryFit& fit, const MemoryLimit& limit, bool busy) {
  return {.cause = busy ? "device_busy" : "out_of_memory",
          .message = fmt::format("{} has {} of {} free, which leaves {} for a worker, but its "
                                 "smallest micro-batch needs {}",
                                 label_of(gpu), format_bytes(gpu.free_bytes),
                                 format_bytes(gpu.total_bytes), format_bytes(limit.bytes),
                                 format_bytes(fit.bytes)),
          .remedy = busy ? "end what else uses the GPU; nvidia-smi lists it"
                         : "use a smaller model, or fewer workers on each GPU"};
}

void add_once(std::vector<Notice>& notices, const Notice& notice) {
  if (std::ranges::count(notices, notice.cause, &Notice::cause) == 0) notices.push_back(notice);
}

/// Places workers on a choice of GPUs.
class Placement {
 public:
  Placement(const Job& job, const Blueprint& blueprint, const Host& host, const GpuOffer& offer,
            ChosenGpus chosen)
      : job_(job),
        blueprint_(blueprint),
        host_(host),
        offer_(offer),
        gpus_(std::move(chosen.gpus)),
        workers_(gpus_.empty()
                     ? 0
                     : static_cast<std::size_t>(job.resources.workers.value_or(std::ssize(gpus_)))),
        plan_{.fallbacks = std::move(chosen.fallbacks), .notices = std::move(chosen.notices)} {}

  /// Returns the first GPU that has no room for its worker, with that as its obstacle.
  std::optional<Gpu> place() {
    if (workers_ == 0) return std::nullopt;
    choose_rung();
    const std::vector<std::int64_t> shares =
        divide_batch(blueprint_.batch_rows, std::vector<double>(workers_, 1.0));
    for (std::size_t rank = 0; rank < workers_; ++rank) {
      if (std::optional<Notice> lack = add_worker(rank, shares[rank])) {
        Gpu gpu = gpus_[rank % gpus_.size()];
        gpu.obstacle = std::move(lack);
        return gpu;
      }
    }
    return std::nullopt;
  }

  Plan finish() && {
    if (job_.resources.device == ResourcesSpec::Device::gpu) refuse_steps_down();
    for (const LibraryNotice& lack : offer_.survey.library_notices) {
      if (matters(lack)) plan_.fallbacks.push_back(lack.notice);
    }
    plan_.fallbacks.insert(plan_.fallbacks.end(), offer_.retreats.begin(), offer_.retreats.end());
    plan_.visible_gpus = offer_.survey.visible;
    plan_.driver = offer_.survey.driver;
    plan_.driver_cuda = offer_.survey.driver_cuda;
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool shared() const { return workers_ > gpus_.size(); }
  [[nodiscard]] bool wants_nccl() const {
    return workers_ > 1 && (!shared() || offer_.share_over_nccl);
  }

  void choose_rung() {
    if (wants_nccl() && !offer_.survey.nccl.path.empty()) {
      // Ranks that share a GPU pose as different hosts, between which there are only sockets.
      plan_.rung = shared() ? std::max(offer_.rung, Rung::no_shared_memory) : offer_.rung;
    }
    if (plan_.uses_nccl()) plan_.nccl = offer_.survey.nccl;
    if (!shared()) return;
    plan_.notices.push_back(
        {.cause = "gpus_shared",
         .message = fmt::format("{} workers take turns on {} and divide the memory, over {}",
                                workers_, counted(std::ssize(gpus_), "GPU"),
                                plan_.uses_nccl() ? "NCCL's sockets" : "MPI rather than NCCL"),
         .remedy = "set resources.workers to per_gpu, which is faster"});
  }

  std::optional<Notice> add_worker(std::size_t rank, std::int64_t share) {
    const std::size_t place = rank % gpus_.size();
    const Gpu& gpu = gpus_[place];
    const auto sharers = static_cast<std::int64_t>((workers_ - place - 1) / gpus_.size() + 1);
    GpuRole role{.uuid = gpu.uuid,
                 .cublas = gpu.cublas.path,
                 .cudnn = has_convolutions(blueprint_.network) ? gpu.cudnn.path : "",
                 .nccl = plan_.nccl.path,
                 .graphs = offer_.graphs};
    const MemoryLimit limit = memory_limit(job_.resources, room_in(gpu.free_bytes, role, sharers));
    const MemoryFit fit = fit_memory(blueprint_, {.share = share, .gpu = GpuMemory{}}, limit);
    if (!fit.fits && limit.chosen) refuse_memory(job_, fit, limit);
    if (!fit.fits) {
      const std::int64_t if_idle = room_in(gpu.total_bytes - kContextBytes, role, sharers);
      return describe_lack(gpu, fit, limit, fit.bytes > limit.bytes && fit.bytes <= if_idle);
    }
    const GpuMemory memory = fit.load.gpu.value_or(GpuMemory{});
    role.workspace_bytes = memory.workspace_bytes;
    role.resident = memory.resident;
    if (fit.split) add_once(plan_.notices, *fit.split);
    if (!memory.resident) {
      add_once(plan_.notices,
               {.cause = "data_streamed",
                .message = fmt::format("the rows do not fit on {} beside the model, since {}; they "
                                       "are sent batch by batch",
                                       label_of(gpu), limit.describe())});
    }
    plan_.workers.push_back(
        {.host = host_.name,
         .device = "gpu",
         .name = gpu.name,
         .role = {.micro_batch = fit.load.micro_batch, .cpus = gpu.cpus, .gpu = std::move(role)},
         .share = share,
         .planned_bytes = fit.bytes,
         .gpu = gpu});
    return std::nullopt;
  }

  void refuse_steps_down() const {
    if (plan_.fallbacks.empty() && workers_ > 0) return;
    std::vector<Diagnosis> reasons;
    reasons.reserve(plan_.fallbacks.size() + 1);
    for (const Notice& step : plan_.fallbacks) {
      reasons.push_back(
          {.fault = Fault::missing_resource, .cause = step.message, .remedy = step.remedy});
    }
    reasons.push_back({.fault = Fault::missing_resource,
                       .where = job_.experiment.places.of("resources.device"),
                       .cause = "resources.device is gpu, which allows no fewer GPUs than "
                                "resources.gpus asks for",
                       .remedy = "set it to auto, to train on what there is"});
    throw Error(std::move(reasons));
  }

  [[nodiscard]] bool matters(const LibraryNotice& lack) const {
    if (lack.library == "nccl") return wants_nccl();
    if (lack.library == "cudnn" && !has_convolutions(blueprint_.network)) return false;
    return std::ranges::any_of(
        gpus_, [&](const Gpu& gpu) { return std::ranges::count(lack.uuids, gpu.uuid) > 0; });
  }

  const Job& job_;
  const Blueprint& blueprint_;
  const Host& host_;
  const GpuOffer& offer_;
  std::vector<Gpu> gpus_;
  std::size_t workers_;
  Plan plan_;
};

}  // namespace

bool has_convolutions(const Network& network) {
  return std::ranges::any_of(network.parameters, &Parameter::channels_last);
}

Plan plan_on_gpus(const Job& job, const Blueprint& blueprint, const Host& host, GpuOffer offer) {
  // The shares and the margins depend on how many GPUs there are, so each loss starts afresh.
  while (true) {
    Placement placement(job, blueprint, host, offer,
                        choose_gpus(job.resources, offer.survey, host.mpirun.has_value()));
    const std::optional<Gpu> too_small = placement.place();
    if (!too_small) return std::move(placement).finish();
    *std::ranges::find(offer.survey.gpus, too_small->index, &Gpu::index) = *too_small;
  }
}

}  // namespace gpurun
