#include "trainer/train/checkpointer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/core.h>
#include <sstream>
#include "trainer/train/gather.h"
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

std::int64_t checkpoint_bytes(const TrainingSetup& setup) {
  std::int64_t floats = 0;
  for (const SavedTensor& tensor : checkpoint_tensors(setup.network, setup.objective.rule,
                                                      setup.experiment.train.keep == Keep::best)) {
    floats += tensor.parameter->count();
  }
  return floats * bytes_of(DType::f32);
}

}  // namespace

Checkpointer::Checkpointer(const TrainingSetup& setup, const CheckpointInterval& interval,
                           Replica& replica, Communicator& communicator, TrainingObserver& observer)
    : setup_(setup),
      replica_(replica),
      communicator_(communicator),
      observer_(observer),
      schedule_(interval, checkpoint_bytes(setup)) {}

bool Checkpointer::time_is_up() {
  return communicator_.rank() == 0 && schedule_.is_due_at(clock_.seconds()) &&
         !std::exchange(asked_, true);
}

void Checkpointer::note(const MetricsRecord& measurement) {
  if (communicator_.rank() == 0) history_ += write_measurement(measurement);
}

void Checkpointer::wait_for_all() {
  double nothing = 0;
  communicator_.sum(std::span(&nothing, 1));
}

std::vector<SavedEntry> Checkpointer::stream(const std::vector<SavedTensor>& tensors,
                                             std::int64_t step) {
  const std::vector<std::string> checksums = stream_tensors(
      SavedFile::checkpoint, tensors, {{"step", std::to_string(step)}}, replica_, observer_);
  std::vector<SavedEntry> entries;
  entries.reserve(tensors.size());
  for (const SavedTensor& tensor : tensors)
    entries.push_back({tensor.name, checksums[entries.size()], communicator_.rank()});
  return entries;
}

/// The ranks' pieces take different ways to the supervisor. None may overtake the end of the
/// checkpoint before, nor be overtaken by the end of this one.
std::vector<SavedEntry> Checkpointer::stream_shards(const std::vector<SavedTensor>& tensors,
                                                    std::int64_t step) {
  if (communicator_.rank() == 0) {
    // Once an empty piece has been taken, so has all that was sent before it.
    observer_.save(SavedFile::checkpoint, "");
    observer_.await_saving();
  }
  wait_for_all();
  std::vector<SavedTensor> own;
  for (SavedTensor tensor : tensors) {
    tensor.part = replica_.state().own_part(*tensor.parameter);
    if (!tensor.part) continue;
    tensor.name += kPartMark + std::to_string(tensor.part->first);
    own.push_back(std::move(tensor));
  }
  std::string lines;
  for (const auto& [name, checksum, shard] :
       own.empty() ? std::vector<SavedEntry>{} : stream(own, step))
    lines += fmt::format("{} {} {}\n", name, checksum, shard);
  observer_.await_saving();
  std::istringstream all(gather_texts(lines, communicator_));
  std::vector<SavedEntry> entries;
  for (SavedEntry one; all >> one.name >> one.checksum >> one.shard;) entries.push_back(one);
  return entries;
}

void Checkpointer::save(const TrainingState& state, const WorkDone& work_done) {
  const Stopwatch watch;
  CheckpointEnd end{.step = state.progress.step, .work_done = gather(work_done, communicator_)};
  const bool with_best = state.best && setup_.experiment.train.keep == Keep::best;
  const std::vector<SavedTensor> tensors =
      checkpoint_tensors(setup_.network, setup_.objective.rule, with_best);
  replica_.gather_moments();
  if (replica_.state().is_sharded()) {
    end.tensors = stream_shards(tensors, end.step);
  } else if (communicator_.rank() == 0) {
    end.tensors = stream(tensors, end.step);
  }
  if (communicator_.rank() == 0) {
    end.state = write_state(state);
    end.history = std::exchange(history_, {});
    end.work_done.front().seconds.checkpoint += watch.seconds();
    observer_.saved(std::move(end));
  }
  // The others wait here, and not in the next step, where a GPU has a deadline of its own.
  wait_for_all();
  schedule_.saved(clock_.seconds(), watch.seconds());
  asked_ = false;
}

}  // namespace gpurun
