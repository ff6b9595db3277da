#include "runner/plan/memory_fit.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "common/core/units.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/state/output_matching.h"

namespace gpurun {

namespace {

using Fits = std::vector<MemoryFit>;

Fits fit_with(const TrainingSetup& setup, std::span<const WorkerRoom> workers,
              const MemorySavings& savings) {
  Fits fits;
  for (const WorkerRoom& worker : workers) {
    const auto twin =
        static_cast<std::size_t>(std::ranges::find(workers, worker) - workers.begin());
    WorkerLoad load = worker.load;
    load.savings = savings;
    load.workers = std::ssize(workers);
    fits.push_back(twin < fits.size() ? fits[twin] : fit_memory(setup, load, worker.limit));
  }
  return fits;
}

bool all_fit(const Fits& fits) { return std::ranges::all_of(fits, &MemoryFit::fits); }

std::int64_t most_bytes(const Fits& fits) {
  return std::ranges::max_element(fits, {}, &MemoryFit::bytes)->bytes;
}

/// With every saving, and one row at a time.
bool could_fit(const TrainingSetup& setup, WorkerLoad load, std::int64_t workers,
               const MemoryLimit& limit) {
  load.share = 1;
  load.workers = workers;
  load.savings = {workers > 1 ? Sharding::gradients : Sharding::none, true};
  return fit_memory(setup, load, limit).fits;
}

std::optional<TrainingSetup> with_adapters(TrainingSetup setup, std::int64_t rank) {
  if (!setup.description || setup.description->lora.rank > 0 ||
      !setup.experiment.model.freeze.empty())
    return {};
  setup.description->lora = {.rank = rank};
  try {
    setup.network =
        make_pretrained_network(*setup.description, setup.network.input, setup.dataset.train.format,
                                output_spec_of(setup.dataset.target));
  } catch (const Error&) {
    return {};  // Its family takes no adapters.
  }
  return setup;
}

}  // namespace

std::string MemoryLimit::describe() const {
  return chosen ? fmt::format("resources.memory is {}", format_bytes(bytes))
                : fmt::format("{} is available to each worker", format_bytes(bytes));
}

MemoryLimit memory_limit(const ResourcesSpec& resources, std::int64_t available) {
  if (resources.memory && *resources.memory <= available) return {*resources.memory, true};
  return {std::max<std::int64_t>(available, 0), false};
}

MemoryFit fit_memory(const TrainingSetup& setup, WorkerLoad load, const MemoryLimit& limit) {
  const std::int64_t whole = std::max<std::int64_t>(load.share, 1);
  const std::int64_t wanted = std::min(whole, setup.experiment.train.micro_batch.value_or(whole));
  load.micro_batch = wanted;
  if (load.gpu) load.gpu = choose_gpu_memory(setup, load, limit.bytes);
  const std::int64_t fitted = fit_micro_batch(setup, load, limit.bytes);
  // A GPU that is too small for batch norm's two rows can be stepped down from.
  const std::int64_t least =
      std::min<std::int64_t>(load.gpu && setup.network.needs_two_rows ? 2 : 1, wanted);

  MemoryFit fit{.load = load, .fits = fitted >= least};
  fit.load.micro_batch = std::max(fitted, least);
  fit.bytes = planned_bytes(setup, fit.load);
  if (fitted == wanted) return fit;
  const std::int64_t needed = planned_bytes(setup, load);
  const std::string lack =
      needed > limit.bytes ? fmt::format("need {}, but {}", format_bytes(needed), limit.describe())
                           : "are more values than a GPU's kernels can index";
  fit.split = {.cause = "micro_batch_reduced",
               .message = fmt::format("{} rows at once {}, so they are trained {} at a time",
                                      format_count(wanted), lack, format_count(fitted))};
  return fit;
}

Fits fit_workers(const TrainingSetup& setup, const ResourcesSpec& resources,
                 std::span<const WorkerRoom> workers) {
  std::vector shardings = {Sharding::none, Sharding::optimizer, Sharding::gradients};
  if (workers.size() == 1 || resources.shard)
    shardings = {workers.size() == 1 ? Sharding::none : resources.shard.value_or(Sharding::none)};
  Fits least;
  for (const bool recompute : {false, true}) {
    if (resources.recompute == !recompute) continue;
    Fits fitting;
    for (const Sharding sharding : shardings) {
      Fits fits = fit_with(setup, workers, {sharding, recompute});
      const auto is_whole = [](const MemoryFit& fit) { return fit.fits && !fit.split; };
      if (std::ranges::all_of(fits, is_whole)) return fits;
      if (fitting.empty() && all_fit(fits)) fitting = fits;
      if (least.empty() || most_bytes(fits) < most_bytes(least)) least = fits;
    }
    if (!fitting.empty()) return fitting;
  }
  return least;
}

std::string what_would_fit(const TrainingSetup& setup, const MemoryFit& fit,
                           const MemoryLimit& limit) {
  constexpr std::int64_t kMostWorkers = 64;
  constexpr std::int64_t kUsualRank = 8;
  const WorkerLoad& load = fit.load;
  if (could_fit(setup, load, load.workers, limit))
    return "set resources.shard and resources.recompute to auto, with which it fits; or ";
  std::string ways;
  if (const auto adapted = with_adapters(setup, kUsualRank);
      adapted && could_fit(*adapted, load, load.workers, limit)) {
    ways += fmt::format("set model.lora to {}, with which it fits; or ", kUsualRank);
  }
  if (could_fit(setup, load, kMostWorkers, limit)) {
    std::int64_t workers = load.workers + 1;
    while (!could_fit(setup, load, workers, limit))
      workers = std::min(workers + std::max<std::int64_t>(workers / 8, 1), kMostWorkers);
    ways +=
        fmt::format("use {} {} with this much memory each, which divide the optimiser's state; or ",
                    workers, load.gpu ? "GPUs" : "workers");
  }
  return ways;
}

void refuse_memory(const Job& job, const TrainingSetup& setup, const MemoryFit& fit,
                   const MemoryLimit& limit, std::span<const Notice> fallbacks) {
  const std::string where = job.experiment.places.of(limit.chosen ? "resources.memory" : "model");
  std::vector<Diagnosis> lacks;
  const auto on_gpu = std::ranges::find(fallbacks, "out_of_memory", &Notice::cause);
  if (on_gpu != fallbacks.end())
    lacks.push_back({Fault::missing_resource, where, on_gpu->message, on_gpu->remedy});
  lacks.push_back(
      {Fault::missing_resource, where,
       fmt::format("{}training {} at a time needs {} ({} bytes), but {} ({} bytes)",
                   lacks.empty() ? "" : "on the CPU, ",
                   fit.load.micro_batch == 1 ? "one row" : "two rows", format_bytes(fit.bytes),
                   format_count(fit.bytes), limit.describe(), format_count(limit.bytes)),
       what_would_fit(setup, fit, limit) +
           (limit.chosen ? "raise resources.memory, or use a smaller model"
                         : "use a smaller model or fewer workers, or free some memory")});
  throw Error(lacks);
}

}  // namespace gpurun
