#pragma once

#include <functional>
#include <memory>

#include "trainer/train/replica.h"

// Steps that are run only to be timed. They spoil the replica's state, so they come after training
// or in place of it. `seconds` is about how long each measurement may take.
namespace gpurun {

using BackendMaker = std::function<std::unique_ptr<Backend>(Communicator&)>;

class Rehearsal {
 public:
  /// Its arguments must outlive it.
  Rehearsal(const Blueprint& blueprint, Replica& replica, Backend& backend, double seconds);

  /// `Pace::step`. All ranks must call it.
  [[nodiscard]] double time_together(Communicator& communicator);
  /// `Pace::alone`; 0 for a worker without rows.
  [[nodiscard]] double time_alone();
  [[nodiscard]] double time_one_row();
  /// `Pace::on_cpu`; 0 where the model is so large that a CPU has no chance.
  [[nodiscard]] double time_on_cpu(const BackendMaker& make_cpu);

 private:
  [[nodiscard]] double time_parts(const std::vector<MicroBatch>& parts);
  /// `step` posts one tally. With a communicator, all ranks make the same number of steps.
  [[nodiscard]] double time(const std::function<void()>& step, Communicator* communicator);
  /// Other rows each time, as in training.
  [[nodiscard]] std::span<const std::uint32_t> draw(std::int64_t count);

  const Blueprint& blueprint_;
  Replica& replica_;
  Backend& backend_;
  double seconds_;
  std::vector<std::uint32_t> rows_;
  std::int64_t next_row_ = 0;
};

}  // namespace gpurun
