#include "trainer/train/allocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "common/core/error.h"
#include "common/core/units.h"

namespace gpurun {
namespace {

/// Returns the largest micro-batch that is left, or 0 if none could shrink.
std::int64_t halve_micro_batches(const TrainingSetup& setup, std::vector<WorkerRole>& workers) {
  const std::int64_t least = setup.network.needs_two_rows ? 2 : 1;
  const std::int64_t before =
      std::ranges::max_element(workers, {}, &WorkerRole::micro_batch)->micro_batch;
  if (before <= least) return 0;
  const std::int64_t after = std::max((before + 1) / 2, least);
  for (WorkerRole& worker : workers) {
    worker.micro_batch =
        std::min(worker.micro_batch, std::max((worker.micro_batch + 1) / 2, least));
  }
  return after;
}

Notice describe_fallback(const TrainingSetup& setup, std::size_t rank, std::int64_t micro_batch) {
  return {
      .cause = "out_of_memory",
      .message = fmt::format(
          "rank {} could not get the memory that was planned, so rows are trained {} at a time{}",
          rank, format_count(micro_batch),
          setup.network.has_batch_norm ? ", and batch_norm sees no more than that" : ""),
      .remedy = "end what else uses the device's memory, or set a lower resources.memory"};
}

}  // namespace

std::unique_ptr<Replica> allocate_replica(const TrainingSetup& setup,
                                          std::vector<WorkerRole> workers,
                                          const MemorySavings& savings, Backend& backend,
                                          Communicator& communicator, TrainingObserver& observer) {
  std::optional<Notice> fallback;
  while (true) {
    std::unique_ptr<Replica> replica;
    std::vector<Diagnosis> lack;
    std::vector<float> lacking(workers.size());
    try {
      replica = std::make_unique<Replica>(setup, workers, savings, backend, communicator);
    } catch (const Error& error) {
      if (error.fault() != Fault::missing_resource) throw;
      lack = error.diagnoses();
      lacking[static_cast<std::size_t>(communicator.rank())] = 1;
    }
    communicator.sum(std::span(lacking));
    const auto first = static_cast<std::size_t>(std::ranges::find(lacking, 1.0F) - lacking.begin());
    if (first == lacking.size()) {
      if (fallback) observer.fell_back(*fallback);
      return replica;
    }
    const std::int64_t micro_batch = halve_micro_batches(setup, workers);
    if (micro_batch == 0) {
      if (!lack.empty()) throw Error(lack);
      throw Error({.fault = Fault::missing_resource,
                   .where = fmt::format("rank {}", first),
                   .cause = "its device has no room even for the smallest micro-batch",
                   .remedy = "end what else uses the device's memory"});
    }
    if (forbids_splitting(setup)) {
      throw Error(
          {.fault = Fault::missing_resource,
           .where = fmt::format("rank {}", first),
           .cause = "it could not get the memory that was planned, and batch_norm over fewer rows "
                    "at once gives another result",
           .remedy =
               fmt::format("end what else uses the device's memory; or accept that result, by "
                           "setting train.micro_batch to {}",
                           micro_batch)});
    }
    fallback = describe_fallback(setup, first, micro_batch);
  }
}

}  // namespace gpurun
