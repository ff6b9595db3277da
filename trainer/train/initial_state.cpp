#include "trainer/train/initial_state.h"

#include <utility>

#include "common/core/error.h"
#include "trainer/model/initial_weights.h"

namespace gpurun {
namespace {

/// Rank 0 calls fill(tensor, slice, values) for each slice, and passes the values on. They are in
/// the layout of memory.
template <typename Fill>
void load_tensors(const std::vector<SavedTensor>& tensors, Replica& replica,
                  Communicator& communicator, const Fill& fill) {
  std::vector<float> values;
  for (const SavedTensor& tensor : tensors) {
    for (const Slice& slice : slices_of(*tensor.parameter)) {
      values.resize(slice.count);
      if (communicator.rank() == 0) fill(tensor, slice, values);
      communicator.broadcast(std::as_writable_bytes(std::span(values)));
      replica.state().write(tensor.buffer, slice, values);
    }
  }
}

/// A checkpoint has all parameters that change.
void load_initial_weights(const TrainingSetup& setup, bool resumes, Replica& replica,
                          Communicator& communicator, TrainingObserver& observer) {
  std::vector<SavedTensor> tensors;
  for (const Parameter& parameter : setup.network.parameters) {
    if (!resumes || !parameter.changes()) tensors.push_back({.parameter = &parameter});
  }
  if (tensors.empty()) return;
  InitialWeights initial(setup, [&](const Slice& slice, std::span<float> values) {
    observer.fetch(kPretrainedTensor + slice.parameter->name, slice.first, values);
  });
  load_tensors(tensors, replica, communicator,
               [&](const SavedTensor&, const Slice& slice, std::span<float> values) {
                 initial.fill(slice, values);
                 to_memory_layout(*slice.parameter, values);
               });
}

TrainingState resume(const TrainingSetup& setup, const Assignment& assignment, Replica& replica,
                     Communicator& communicator, TrainingObserver& observer) {
  std::optional<TrainingState> read = read_state(assignment.state);
  ensure(read.has_value(), "a state reads as it was written");
  TrainingState state = std::move(read).value_or(TrainingState{});
  const bool keeps_best = setup.experiment.train.keep == Keep::best;
  // A run that has so far kept its last weights cannot go back to earlier ones.
  if (keeps_best && !assignment.has_best_weights) state.best.reset();
  load_tensors(checkpoint_tensors(setup.network, setup.objective.rule,
                                  keeps_best && assignment.has_best_weights),
               replica, communicator,
               [&](const SavedTensor& tensor, const Slice& slice, std::span<float> values) {
                 observer.fetch(tensor.name, slice.first, values);
                 // A sharded run has saved its parts as they lay in memory.
                 if (state.sharding == Sharding::none) to_memory_layout(*slice.parameter, values);
               });
  return state;
}

}  // namespace

TrainingState begin_training(const TrainingSetup& setup, const Assignment& assignment,
                             Replica& replica, Communicator& communicator,
                             TrainingObserver& observer) {
  const bool resumes = !assignment.state.empty();
  load_initial_weights(setup, resumes, replica, communicator, observer);
  TrainingState state =
      resumes ? resume(setup, assignment, replica, communicator, observer) : TrainingState{};
  ensure(state.progress.step <= setup.total_steps, "a checkpoint lies within its run");
  state.sharding = assignment.savings.sharding;
  state.workers.clear();
  for (const WorkerRole& role : replica.workers()) {
    state.workers.push_back({role.gpu ? "gpu" : "cpu", role.threads, role.micro_batch, role.speed,
                             role.gpu ? role.gpu->workspace_bytes : 0});
  }
  const bool on_gpu = assignment.workers.front().gpu.has_value();
  state.tf32 = on_gpu && setup.experiment.train.precision == Precision::tf32;
  state.bf16 = setup.experiment.train.precision == Precision::bf16;
  return state;
}

}  // namespace gpurun
