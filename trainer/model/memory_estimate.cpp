#include "trainer/model/memory_estimate.h"

#include <bit>

#include "trainer/graph/compiler.h"
#include "trainer/program/ranking_limits.h"
#include "trainer/program/workspace.h"
#include "trainer/state/slices.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20;
/// The heap grows in steps of 128 KiB, and has been seen up to 400 KiB above the plan.
constexpr std::int64_t kHeapReserve = std::int64_t{512} << 10;

/// A worker's arena and its training program at full capacity.
struct Compiled {
  ArenaLayout layout;
  Program program;
  Program evaluation;  ///< Without dropout, it may take other methods.
};

Compiled compile(const TrainingSetup& setup, const WorkerLoad& load) {
  const std::int64_t capacity = capacity_of(load);
  const std::int64_t tokens = setup.tokens.most(capacity);
  const Sharding sharding = load.savings.sharding;
  const Compiler compiler(
      *setup.network.graph, setup.objective,
      {.capacity = capacity,
       .tokens = tokens,
       .keep_best = setup.experiment.train.keep == Keep::best,
       .bf16 = load.gpu && load.gpu->bf16,
       .bf16_products = !load.gpu && setup.experiment.train.precision == Precision::bf16,
       .bf16_gradients = load.workers > 1 && setup.experiment.train.bf16_gradients,
       .shard = sharding == Sharding::none ? Shard{} : Shard{sharding, 0, load.workers},
       .recompute = load.savings.recompute,
       .shared = setup.shared_tokens});
  return {compiler.layout(), compiler.training({.rows = capacity, .tokens = tokens}),
          compiler.evaluation()};
}

/// For AUC: each scored probability, and the counts around those of the true classes.
std::int64_t ranking_bytes(const Dataset& data) {
  constexpr std::int64_t kBytesOfAPositive = 40;
  const std::int64_t classes = std::ssize(data.target.classes);
  const std::int64_t rows = std::max(data.validation.rows, data.test.rows);
  if (classes == 0 || !can_rank(std::min(data.validation.rows, data.test.rows), classes)) return 0;
  return std::min(rows, kMostRankedValues / classes) *
         (classes * bytes_of(DType::f32) + data.train.format.targets * kBytesOfAPositive);
}

/// The order of an epoch's rows; and for saving, the piece that is filled and the one that is sent.
std::int64_t heap_bytes(const TrainingSetup& setup, const ArenaLayout& layout) {
  return setup.dataset.train.rows * bytes_of(DType::i32) + ranking_bytes(setup.dataset) +
         std::min(layout.saved_bytes(), 2 * kSliceBytes);
}

/// Packed rows have a program for each class of length that the steps meet.
std::int64_t programs_for(const TrainingSetup& setup, const WorkerLoad& load) {
  const bool in_step = load.savings.sharding == Sharding::gradients;
  const std::int64_t kinds = load.micro_batch < load.share ? (in_step ? 6 : 4) : 1;
  return 16 + (setup.network.input.packed ? (kinds + 1) * kMostLengthClasses : 0);
}

std::int64_t bytes_for(const TrainingSetup& setup, const WorkerLoad& load,
                       const Compiled& compiled) {
  if (!load.gpu) {
    constexpr std::int64_t kTaskBytes = 256;
    const std::int64_t tasks =
        setup.network.input.packed
            ? programs_for(setup, load) * std::ssize(compiled.program.operations)
            : 0;
    const std::int64_t workspace = std::max(cpu_workspace_bytes(compiled.program, load.threads),
                                            cpu_workspace_bytes(compiled.evaluation, load.threads));
    return compiled.layout.bytes + workspace + tasks * kTaskBytes +
           heap_bytes(setup, compiled.layout);
  }
  const Dataset& data = setup.dataset;
  const std::int64_t rows = load.gpu->resident
                                ? data.train.rows + data.validation.rows + data.test.rows
                                : kRunsInFlight * capacity_of(load);
  const std::int64_t records =
      rows * (data.train.format.input_bytes() + data.train.format.target_bytes());
  // Each of about a dozen programs has its `StepParams` and row indices, and arrays start aligned.
  const std::int64_t small_parts =
      programs_for(setup, load) * (kAlignment + capacity_of(load) * bytes_of(DType::i32));
  return compiled.layout.bytes + load.gpu->workspace_bytes + records + small_parts;
}

/// GPU kernels and libraries index an activation with 32 bits.
bool indexable(const Compiled& compiled) {
  return std::ranges::none_of(compiled.program.tensors, [&](const Tensor& tensor) {
    return tensor.offset > compiled.layout.squared_norm.offset && tensor.count > kMostTensorValues;
  });
}

std::int64_t eighth_of(std::int64_t limit, const GpuWorkspace& sizes) {
  return std::max(limit / 8 / kMiB * kMiB, sizes.least);
}

std::int64_t usual_within(const GpuWorkspace& sizes, std::int64_t limit) {
  return std::min(eighth_of(limit, sizes), sizes.usual);
}

/// `spare` is what the whole batch leaves of `limit`.
std::int64_t workspace_within(const GpuWorkspace& sizes, std::int64_t limit, std::int64_t spare) {
  const std::int64_t usual = usual_within(sizes, limit);
  // The batch is split in any case.
  if (spare < usual) return std::min(eighth_of(limit, sizes), sizes.most);
  if (sizes.most == sizes.usual) return usual;
  // In coarse steps, so that a little more free memory makes no other plan.
  const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(spare)));
  return spare >= sizes.most ? sizes.most : std::max(step, usual);
}

}  // namespace

std::int64_t planned_bytes(const TrainingSetup& setup, const WorkerLoad& load) {
  return bytes_for(setup, load, compile(setup, load));
}

std::int64_t fit_micro_batch(const TrainingSetup& setup, WorkerLoad load, std::int64_t limit) {
  const auto fits = [&](std::int64_t rows) {
    load.micro_batch = rows;
    const Compiled compiled = compile(setup, load);
    return bytes_for(setup, load, compiled) <= limit && (!load.gpu || indexable(compiled));
  };
  std::int64_t too_many = capacity_of(load);
  if (fits(too_many)) return too_many;
  if (!fits(1)) return 0;
  // A split would fill the limit to the last byte.
  if (!load.gpu) limit -= kHeapReserve;
  std::int64_t fitting = 1;
  while (too_many - fitting > 1) {
    const std::int64_t middle = (fitting + too_many) / 2;
    (fits(middle) ? fitting : too_many) = middle;
  }
  return fitting;
}

GpuMemory choose_gpu_memory(const TrainingSetup& setup, WorkerLoad load, std::int64_t limit) {
  const Compiled compiled = compile(setup, load);
  const GpuWorkspace sizes = gpu_workspace_for(compiled.program);
  GpuMemory memory{.bf16 = load.gpu && load.gpu->bf16};
  const auto spare_with = [&](bool resident) {
    load.gpu = {.resident = resident, .bf16 = memory.bf16};
    return limit - bytes_for(setup, load, compiled);
  };
  memory.resident = spare_with(true) >= usual_within(sizes, limit);
  memory.workspace_bytes = workspace_within(sizes, limit, spare_with(memory.resident));
  return memory;
}

}  // namespace gpurun
