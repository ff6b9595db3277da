#include "trainer/model/footprint.h"

#include "trainer/model/compiler.h"
#include "trainer/program/workspace.h"

namespace gpurun {

std::int64_t planned_bytes(const Blueprint& blueprint, const WorkerLoad& load) {
  const std::int64_t capacity = capacity_of(load);
  const Compiler compiler(
      blueprint.network, blueprint.objective,
      {.capacity = capacity, .keep_best = blueprint.experiment.train.keep == Keep::best});
  return compiler.layout().bytes +
         cpu_workspace_bytes(compiler.training({.rows = capacity}), load.threads);
}

std::int64_t fit_micro_batch(const Blueprint& blueprint, WorkerLoad load, std::int64_t limit) {
  const auto fits = [&](std::int64_t rows) {
    load.micro_batch = rows;
    return planned_bytes(blueprint, load) <= limit;
  };
  std::int64_t too_many = capacity_of(load);
  if (fits(too_many)) return too_many;
  std::int64_t fitting = 0;
  while (too_many - fitting > 1) {
    const std::int64_t middle = (fitting + too_many) / 2;
    (fits(middle) ? fitting : too_many) = middle;
  }
  return fitting;
}

}  // namespace gpurun
