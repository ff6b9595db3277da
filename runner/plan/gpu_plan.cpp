#include "runner/plan/gpu_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "common/core/shares.h"
#include "common/core/units.h"
#include "runner/devices/mig.h"
#include "runner/devices/versions.h"
#include "runner/plan/fallbacks.h"
#include "runner/plan/gpu_choice.h"
#include "runner/plan/memory_fit.h"
#include "trainer/program/buckets.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20;
// What a process takes on a GPU beside its allocations and its context. The survey's figure has
// only one context in it.
constexpr std::int64_t kGraphAndKernelBytes = 64 * kMiB;
constexpr std::int64_t kCublasCodeBytes = 64 * kMiB;
constexpr std::int64_t kCudnnCodeBytes = 192 * kMiB;
constexpr std::int64_t kNcclBytes = 512 * kMiB;
/// With the calls that the back end records them by.
constexpr int kFirstCudaWithGraphs = 11040;

/// What each of `sharers` workers may allocate of `free` bytes.
std::int64_t room_in(std::int64_t free, const GpuRole& role, std::int64_t sharers) {
  const std::int64_t communicators = (role.nccl.empty() ? 0 : 1) + (role.urgent_sums ? 1 : 0);
  const std::int64_t margin = kGraphAndKernelBytes + (role.cublas.empty() ? 0 : kCublasCodeBytes) +
                              (role.cudnn.empty() ? 0 : kCudnnCodeBytes) +
                              communicators * kNcclBytes;
  return (free - free / 50 - (sharers - 1) * kGpuContextBytes) / sharers - margin;
}

/// Whether other programs hold more of it than a desktop's screen does, which is never given back.
bool is_crowded(const Gpu& gpu) {
  return gpu.total_bytes - gpu.free_bytes > kGpuContextBytes + 1024 * kMiB;
}

/// Whether batch norm's sums can meet a bucket of gradients that is under way.
bool sums_compete(const Network& network) {
  return network.has_batch_norm &&
         network.layout.trained_floats * std::int64_t{sizeof(float)} > kFirstBucketBytes;
}

Notice describe_no_room(const TrainingSetup& setup, const Gpu& gpu, const MemoryFit& fit,
                        const MemoryLimit& limit, bool busy) {
  return {.cause = busy ? "device_busy" : "out_of_memory",
          .message = fmt::format("{} has {} of {} free, which leaves {} for a worker, but its "
                                 "smallest micro-batch needs {}",
                                 label_of(gpu), format_bytes(gpu.free_bytes),
                                 format_bytes(gpu.total_bytes), format_bytes(limit.bytes),
                                 format_bytes(fit.bytes)),
          .remedy = busy ? "end what else uses the GPU; nvidia-smi lists it"
                         : what_would_fit(setup, fit, limit) +
                               "use a smaller model, or fewer workers on each GPU"};
}

Notice describe_no_room_for_share(const Gpu& gpu, std::int64_t share) {
  return {.cause = "device_busy",
          .message = fmt::format("{} has {} of {} free, which is too little for batch_norm over {}",
                                 label_of(gpu), format_bytes(gpu.free_bytes),
                                 format_bytes(gpu.total_bytes), pluralize(share, "row")),
          .remedy = "end what else uses the GPU; nvidia-smi lists it"};
}

/// The GPUs that one host gives to the job.
struct HostGpus {
  const HostHardware* hardware = nullptr;
  std::vector<Gpu> gpus;
  std::size_t workers = 0;

  [[nodiscard]] const std::string& name() const { return hardware->host.name; }
  [[nodiscard]] std::vector<Gpu> siblings() const {
    return siblings_among(std::span(gpus).first(std::min(workers, gpus.size())));
  }
  /// Whether two workers have one card.
  [[nodiscard]] bool shared() const { return workers > gpus.size() || !siblings().empty(); }
  /// With an older driver, NCCL runs the sums of two communicators in a graph one after another.
  [[nodiscard]] bool overlaps_sums() const { return hardware->survey.driver_cuda >= 12090; }
  [[nodiscard]] bool has_graphs() const {
    return hardware->survey.driver_cuda >= kFirstCudaWithGraphs;
  }
  /// Whether every GPU that gets a worker has it.
  [[nodiscard]] bool has_bf16() const {
    return std::ranges::all_of(
        std::span(gpus).first(std::min(workers, gpus.size())),
        [](const Gpu& gpu) { return gpu.capability >= kLeastReducedCapability; });
  }
};

Notice describe_no_graphs(const HostGpus& part) {
  return {.cause = "graphs_unavailable",
          .message = fmt::format("kernels are launched one by one, which slows small models: the "
                                 "driver is for CUDA {}, and graphs need {}",
                                 format_cuda(part.hardware->survey.driver_cuda),
                                 format_cuda(kFirstCudaWithGraphs)),
          .remedy =
              "install NVIDIA driver 470 or newer, if the card has one; a GRID K1's drivers end at "
              "367"};
}

Notice describe_sharing(const HostGpus& part, bool by_nccl) {
  const char* way = by_nccl ? "over NCCL's sockets" : "through host memory rather than NCCL";
  if (part.workers <= part.gpus.size()) {
    return {.cause = "gpus_shared",
            .message = fmt::format("{}, so the workers add up {}",
                                   describe_siblings(part.siblings()), way),
            .remedy = "one larger instance, or the whole card, is faster than several small ones"};
  }
  return {
      .cause = "gpus_shared",
      .message = fmt::format("{} workers take turns on {} and divide the memory; they add up {}",
                             part.workers, pluralize(std::ssize(part.gpus), "GPU"), way),
      .remedy = "set resources.workers to per_gpu, which is faster"};
}

/// A GPU that has no room for its worker, with that as its obstacle.
struct GpuWithoutRoom {
  std::string host;
  Gpu gpu;
};

/// What one worker gets of a GPU.
struct Seat {
  Gpu gpu;
  GpuRole role;
  MemoryLimit limit;
  std::int64_t if_idle = 0;  ///< The bytes that it could have without other programs.
};

/// Places workers on the GPUs that `choose_gpus` leaves each host.
class Placement {
 public:
  /// Unless it `splits_batch_norm`, a GPU that other programs force to do so counts as full.
  Placement(const Job& job, const TrainingSetup& setup, const Hardware& hardware,
            bool splits_batch_norm)
      : job_(job),
        setup_(setup),
        hardware_(hardware),
        splits_batch_norm_(splits_batch_norm),
        fallbacks_(hardware.names_hosts),
        notices_(hardware.names_hosts) {
    for (const HostHardware& one : hardware.hosts) {
      ChosenGpus chosen = choose_gpus(job.resources, one.survey);
      fallbacks_.add(one.host.name, chosen.fallbacks);
      notices_.add(one.host.name, chosen.notices);
      if (chosen.gpus.empty()) {
        idle_hosts_.push_back(one.host.name);
        continue;
      }
      auto workers =
          static_cast<std::size_t>(job.resources.workers.value_or(std::ssize(chosen.gpus)));
      if (hardware.device_limit.one_gpu) {
        chosen.gpus = {*std::ranges::max_element(chosen.gpus, {}, [](const Gpu& gpu) {
          return std::pair(gpu.capability, gpu.multiprocessors);
        })};
        workers = 1;
      }
      parts_.push_back({.hardware = &one, .gpus = std::move(chosen.gpus), .workers = workers});
      workers_ += workers;
    }
  }

  /// Stops at the first GPU that does not fit.
  std::optional<GpuWithoutRoom> place() {
    if (workers_ == 0) return std::nullopt;
    choose_all_reduce();
    speeds_ = hardware_.speeds_for(workers_);
    const std::vector<std::int64_t> shares = divide_batch(setup_.batch_rows, speeds_);
    std::vector<Seat> seats;
    std::vector<WorkerRoom> rooms;
    for (const HostGpus& part : parts_) {
      for (std::size_t local = 0; local < part.workers; ++local) {
        seats.push_back(seat_of(part, local));
        rooms.push_back({{.share = shares[rooms.size()], .gpu = GpuMemory{.bf16 = in_bf16()}},
                         seats.back().limit});
      }
    }
    const std::vector<MemoryFit> fits = fit_workers(setup_, job_.resources, rooms);
    plan_.savings = fits.front().load.savings;
    for (const HostGpus& part : parts_) {
      plan_.hosts.push_back({.name = part.name(),
                             .first_rank = static_cast<int>(plan_.workers.size()),
                             .workers = static_cast<int>(part.workers),
                             .visible_gpus = part.hardware->survey.visible,
                             .mpirun = part.hardware->host.mpirun.value_or("")});
      noted_.clear();
      for (std::size_t local = 0; local < part.workers; ++local) {
        const std::size_t rank = plan_.workers.size();
        if (std::optional<Notice> lack = add_worker(part, seats[rank], fits[rank])) {
          GpuWithoutRoom full{part.name(), part.gpus[local % part.gpus.size()]};
          full.gpu.busy = lack->cause == "device_busy" && is_crowded(full.gpu);
          full.gpu.obstacle = std::move(lack);
          return full;
        }
      }
    }
    return std::nullopt;
  }

  Plan finish() && {
    // A missing library costs speed, not a GPU, so it is no reason to refuse.
    refuse_gpu_fallback(job_, fallbacks_.all(), workers_ > 0);
    for (const std::string& host : parts_.empty() ? std::vector<std::string>{} : idle_hosts_) {
      fallbacks_.add(host, host_without_gpu());
    }
    for (const HostGpus& part : parts_) {
      for (const LibraryNotice& lack : part.hardware->survey.library_notices) {
        if (matters(part, lack)) fallbacks_.add(part.name(), lack.notice);
      }
      if (hardware_.graphs && !part.has_graphs())
        fallbacks_.add(part.name(), describe_no_graphs(part));
    }
    fallbacks_.append_to(plan_.fallbacks);
    notices_.append_to(plan_.notices);
    plan_.fallbacks.insert(plan_.fallbacks.end(), hardware_.all_reduce_fallbacks.begin(),
                           hardware_.all_reduce_fallbacks.end());
    const GpuSurvey& first =
        (parts_.empty() ? hardware_.hosts.front() : *parts_.front().hardware).survey;
    plan_.driver = first.driver;
    plan_.driver_cuda = first.driver_cuda;
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool shared() const { return std::ranges::any_of(parts_, &HostGpus::shared); }
  [[nodiscard]] bool in_bf16() const {
    return wanted_precision(setup_) == Precision::bf16 &&
           std::ranges::all_of(parts_, &HostGpus::has_bf16);
  }
  [[nodiscard]] bool wants_nccl() const {
    return workers_ > 1 && (!shared() || hardware_.share_over_nccl);
  }

  /// Its ranks speak a protocol that changes from release to release.
  bool all_have_one_nccl() {
    const auto nccl_of = [](const HostGpus& part) { return part.hardware->survey.nccl; };
    if (std::ranges::any_of(parts_, &std::string::empty,
                            [&](const HostGpus& part) { return nccl_of(part).path; })) {
      return false;
    }
    const HostGpus& first = parts_.front();
    const auto other = std::ranges::find_if(parts_, [&](const HostGpus& part) {
      return nccl_of(part).version != nccl_of(first).version;
    });
    if (other == parts_.end()) return true;
    plan_.fallbacks.push_back(
        {.cause = "library_failed",
         .message = fmt::format("{} has NCCL {} and {} has {}, so gradients go "
                                "through host memory over MPI, which is slower",
                                first.name(), nccl_of(first).version, other->name(),
                                nccl_of(*other).version),
         .remedy = "install the same NCCL on every host"});
    return false;
  }

  void choose_all_reduce() {
    if (wants_nccl() && all_have_one_nccl()) {
      // Ranks that share a GPU pose as different hosts, between which there are only sockets.
      plan_.all_reduce = shared() ? std::max(hardware_.all_reduce, AllReduceMode::no_shared_memory)
                                  : hardware_.all_reduce;
    }
    if (plan_.uses_nccl()) plan_.nccl = parts_.front().hardware->survey.nccl;
    for (const HostGpus& part : parts_) {
      if (part.shared()) notices_.add(part.name(), describe_sharing(part, plan_.uses_nccl()));
    }
  }

  /// Of each cause, a host's first notice stands for its others.
  void note_once(const HostGpus& part, const Notice& notice) {
    if (noted_.insert(notice.cause).second) notices_.add(part.name(), notice);
  }

  [[nodiscard]] Seat seat_of(const HostGpus& part, std::size_t local) const {
    const std::size_t place = local % part.gpus.size();
    const Gpu& gpu = part.gpus[place];
    const auto sharers =
        static_cast<std::int64_t>((part.workers - place - 1) / part.gpus.size() + 1);
    const GpuRole role{.uuid = gpu.uuid,
                       .cublas = gpu.cublas.path,
                       .cudnn = setup_.network.uses_cudnn ? gpu.cudnn.path : "",
                       .nccl = plan_.uses_nccl() ? part.hardware->survey.nccl.path : "",
                       .graphs = hardware_.graphs && part.has_graphs(),
                       .autotune = job_.resources.autotune,
                       .urgent_sums = plan_.uses_nccl() && sums_compete(setup_.network) &&
                                      std::ranges::all_of(parts_, &HostGpus::overlaps_sums)};
    // Its part of a shared GPU does not depend on what the other runs have taken of theirs.
    const std::int64_t part_bytes =
        gpu.total_bytes / job_.resources.runs_per_gpu - kGpuContextBytes;
    const std::int64_t free =
        job_.resources.runs_per_gpu > 1 ? std::min(gpu.free_bytes, part_bytes) : gpu.free_bytes;
    return {gpu, role, memory_limit(job_.resources, room_in(free, role, sharers)),
            room_in(part_bytes, role, sharers)};
  }

  /// Returns what the GPU lacks, if the worker does not fit.
  std::optional<Notice> add_worker(const HostGpus& part, const Seat& seat, const MemoryFit& fit) {
    auto [gpu, role, limit, if_idle] = seat;
    const std::int64_t share = fit.load.share;
    if (!fit.fits && limit.chosen) refuse_memory(job_, setup_, fit, limit);
    if (!splits_batch_norm_ && fit.split && forbids_splitting(setup_) && !limit.chosen &&
        is_crowded(gpu) &&
        !fit_memory(setup_, fit.load, memory_limit(job_.resources, if_idle)).split) {
      return describe_no_room_for_share(gpu, share);
    }
    if (!fit.fits) {
      return describe_no_room(setup_, gpu, fit, limit,
                              fit.bytes > limit.bytes && fit.bytes <= if_idle);
    }
    const GpuMemory memory = fit.load.gpu.value_or(GpuMemory{});
    role.workspace_bytes = memory.workspace_bytes;
    role.resident = memory.resident;
    if (fit.split) note_once(part, *fit.split);
    if (!memory.resident) {
      note_once(part, {.cause = "data_streamed",
                       .message =
                           fmt::format("the rows do not fit on {} beside the model, since {}; they "
                                       "are sent batch by batch",
                                       label_of(gpu), limit.describe())});
    }
    plan_.workers.push_back({.host = part.name(),
                             .device = "gpu",
                             .name = gpu.name,
                             .role = {.speed = speeds_[plan_.workers.size()],
                                      .micro_batch = fit.load.micro_batch,
                                      .cpus = gpu.cpus,
                                      .gpu = std::move(role)},
                             .share = share,
                             .planned_bytes = fit.bytes,
                             .gpu = gpu});
    return std::nullopt;
  }

  [[nodiscard]] bool matters(const HostGpus& part, const LibraryNotice& lack) const {
    if (lack.library == "nccl") return wants_nccl();
    if (lack.library == "cudnn" && !setup_.network.uses_cudnn) return false;
    return std::ranges::any_of(
        part.gpus, [&](const Gpu& gpu) { return std::ranges::count(lack.uuids, gpu.uuid) > 0; });
  }

  const Job& job_;
  const TrainingSetup& setup_;
  const Hardware& hardware_;
  bool splits_batch_norm_;
  std::vector<HostGpus> parts_;
  std::vector<std::string> idle_hosts_;
  std::size_t workers_ = 0;
  std::vector<double> speeds_;
  HostNotices fallbacks_;
  HostNotices notices_;
  std::set<std::string> noted_;
  Plan plan_;
};

/// Gives each GPU that has no room its obstacle, and places the workers on the others.
Placement place_where_they_fit(const Job& job, const TrainingSetup& setup, Hardware& hardware,
                               bool splits_batch_norm) {
  // The shares and the margins depend on how many GPUs there are, so each loss starts afresh.
  while (true) {
    Placement placement(job, setup, hardware, splits_batch_norm);
    const std::optional<GpuWithoutRoom> full = placement.place();
    if (!full) return placement;
    *std::ranges::find(hardware.survey_of(full->host).gpus, full->gpu.index, &Gpu::index) =
        full->gpu;
  }
}

}  // namespace

Plan plan_on_gpus(const Job& job, const TrainingSetup& setup, Hardware hardware) {
  return place_where_they_fit(job, setup, hardware, true).finish();
}

void rule_out_gpus_without_room(const Job& job, const TrainingSetup& setup, Hardware& hardware) {
  const auto offers_a_choice = [](const HostHardware& one) {
    return std::ranges::any_of(one.survey.gpus,
                               [](const Gpu& gpu) { return !gpu.held || is_crowded(gpu); });
  };
  if (std::ranges::any_of(hardware.hosts, offers_a_choice)) {
    place_where_they_fit(job, setup, hardware, false);
  }
}

}  // namespace gpurun
