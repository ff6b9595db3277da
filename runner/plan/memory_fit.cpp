#include "runner/plan/memory_fit.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun {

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

void refuse_memory(const Job& job, const MemoryFit& fit, const MemoryLimit& limit) {
  throw Error(
      {Fault::missing_resource,
       job.experiment.places.of(limit.chosen ? "resources.memory" : "model"),
       fmt::format("training {} at a time needs {} ({} bytes), but {} ({} bytes)",
                   fit.load.micro_batch == 1 ? "one row" : "two rows", format_bytes(fit.bytes),
                   format_count(fit.bytes), limit.describe(), format_count(limit.bytes)),
       limit.chosen ? "raise resources.memory, or use a smaller model"
                    : "use a smaller model or fewer workers, or free some memory"});
}

}  // namespace gpurun
