#include "trainer/train/checkpointer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "trainer/train/tensor_stream.h"

namespace gpurun {
namespace {

/// By rank.
std::vector<WorkDone> gather(const WorkDone& own, Communicator& communicator) {
  const auto& [loop, input, compute, communication, evaluation, checkpoint] = own.seconds;
  const std::array figures = {static_cast<double>(own.samples),
                              loop,
                              input,
                              compute,
                              communication,
                              evaluation,
                              checkpoint};
  std::vector<double> all(figures.size() * communicator.size());
  std::ranges::copy(figures, all.begin() + std::ssize(figures) * communicator.rank());
  communicator.sum(std::span(all));
  std::vector<WorkDone> work_done;
  for (auto at = all.begin(); at != all.end(); at += std::ssize(figures)) {
    work_done.push_back({std::llround(at[0]), {at[1], at[2], at[3], at[4], at[5], at[6]}});
  }
  return work_done;
}

}  // namespace

Checkpointer::Checkpointer(const TrainingSetup& setup, const CheckpointInterval& interval,
                           Replica& replica, Communicator& communicator, TrainingObserver& observer)
    : setup_(setup),
      replica_(replica),
      communicator_(communicator),
      observer_(observer),
      schedule_(interval, replica.compiler().layout().saved_bytes()) {}

bool Checkpointer::time_is_up() {
  return communicator_.rank() == 0 && schedule_.is_due_at(clock_.seconds()) &&
         !std::exchange(asked_, true);
}

void Checkpointer::note(const MetricsRecord& measurement) {
  if (communicator_.rank() == 0) history_ += write_measurement(measurement);
}

void Checkpointer::save(const TrainingState& state, const WorkDone& work_done) {
  const Stopwatch watch;
  CheckpointEnd end{.step = state.progress.step, .work_done = gather(work_done, communicator_)};
  if (communicator_.rank() == 0) {
    const bool with_best = state.best && setup_.experiment.train.keep == Keep::best;
    const std::vector<SavedTensor> tensors =
        checkpoint_tensors(setup_.network, setup_.objective.rule, with_best);
    end.checksums = stream_tensors(SavedFile::checkpoint, tensors,
                                   {{"step", std::to_string(end.step)}}, replica_, observer_);
    for (const SavedTensor& tensor : tensors) end.tensors.push_back(tensor.name);
    end.state = write_state(state);
    end.history = std::exchange(history_, {});
    end.work_done.front().seconds.checkpoint += watch.seconds();
    observer_.saved(std::move(end));
  }
  // The others wait here, and not in the next step, where a GPU has a deadline of its own.
  double nothing = 0;
  communicator_.sum(std::span(&nothing, 1));
  schedule_.saved(clock_.seconds(), watch.seconds());
  asked_ = false;
}

}  // namespace gpurun
