#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "common/protocol/assignment.h"
#include "common/protocol/events.h"
#include "trainer/backend/backend.h"
#include "trainer/comm/communicator.h"
#include "trainer/graph/compiler.h"
#include "trainer/model/training_setup.h"
#include "trainer/predict/scorer.h"
#include "trainer/state/checkpoint_tensors.h"
#include "trainer/train/device_state.h"
#include "trainer/train/profiler.h"

namespace gpurun {

/// This rank's copy of the model, on its device. All ranks must make the same calls, with the same
/// arguments but for `StepParams::votes`. What the constructor is given must outlive it.
class Replica {
 public:
  /// Allocates all memory and compiles the programs, without a word to the other ranks. For packed
  /// rows that is the largest; the others come as the steps need them.
  Replica(const TrainingSetup& setup, const std::vector<WorkerRole>& workers,
          const MemorySavings& savings, Backend& backend, Communicator& communicator);

  /// The constructor does this. To do it again takes up what the back end now prefers.
  void compile_programs();
  [[nodiscard]] DeviceState& state() { return state_; }
  [[nodiscard]] const std::vector<WorkerRole>& workers() const { return workers_; }
  [[nodiscard]] std::int64_t capacity() const { return options_.capacity; }
  /// The most rows that any rank computes at once.
  [[nodiscard]] std::int64_t largest_capacity() const;
  [[nodiscard]] const WorkerRole& role() const { return workers_.at(communicator_.rank()); }
  /// This rank's part of the global batch `rows`.
  [[nodiscard]] std::span<const std::uint32_t> own_rows(std::span<const std::uint32_t> rows) const {
    const Share& share = batch_plans_.at(std::ssize(rows)).share;
    return rows.subspan(share.first, share.rows);
  }

  [[nodiscard]] const Compiler& compiler() const { return compiler_; }
  /// Of this rank's share of a full batch.
  [[nodiscard]] const std::vector<MicroBatch>& parts() const {
    return batch_plans_.at(setup_.batch_rows).parts;
  }

  /// Queues a step on the global batch `rows` and posts its totals. Returns this rank's share.
  std::int64_t step(std::span<const std::uint32_t> rows, StepParams params,
                    Profiler* profiler = nullptr);
  /// Where each rank has kept running statistics of its own, gives all those of the first rank that
  /// sees the most rows. An average would make the result depend on when it was taken.
  void merge_statistics();
  /// Each row counts once, whatever the number of ranks.
  [[nodiscard]] Scores evaluate(const Records& records);
  /// Only the loss of that. It is not for a language model.
  [[nodiscard]] double loss_on(const Records& records);
  /// The scores of a model that gives these outputs for every row.
  [[nodiscard]] Scores evaluate_constant(const Records& records, std::span<const float> outputs);

  /// The weights, and the optimiser's state.
  [[nodiscard]] bool is_finite();
  /// Unless the moments are sharded, `state` has all their current values after this.
  void gather_moments() {
    if (gather_moments_) gather_moments_->run({});
  }
  void save_best_weights() { save_best_->run({}); }
  void restore_best_weights() { restore_best_->run({}); }

 private:
  /// This rank's stretch of some rows.
  struct Share {
    std::int64_t first;
    std::int64_t rows;
  };

  [[nodiscard]] Share share_of(std::int64_t rows) const;
  /// By rank, the rows of each part of a global batch of so many. Where every part has collectives,
  /// all ranks have equally many. Any empty ones come first, since they clear the totals.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> all_parts(std::int64_t rows) const;
  [[nodiscard]] std::vector<MicroBatch> parts_of(std::int64_t rows) const;
  [[nodiscard]] bool every_part_reduces() const {
    return options_.shard.kind == Sharding::gradients;
  }
  [[nodiscard]] CompileOptions options_for(const MemorySavings& savings) const;

  const TrainingSetup& setup_;
  Backend& backend_;
  Communicator& communicator_;
  std::vector<WorkerRole> workers_;
  std::vector<double> speeds_;
  CompileOptions options_;
  Compiler compiler_;
  DeviceState state_;

  /// How a batch is worked through. Plans share no executables, so that every rank runs each of
  /// its programs with collectives equally often, as a GPU needs.
  struct BatchPlan {
    Share share;
    std::vector<MicroBatch> parts;
    std::map<std::pair<MicroBatch, LengthClass>, std::unique_ptr<Executable>> programs;
  };
  /// A part of a step, with the program that has room for its tokens.
  struct SizedPart {
    MicroBatch part;
    Executable* program;
  };
  /// Compiles those that no step has needed yet.
  [[nodiscard]] std::vector<SizedPart> sized_parts(std::span<const std::uint32_t> rows);
  /// The longest among the ranks' parts of the global batch `rows`, counted from the last part.
  [[nodiscard]] std::vector<LengthClass> common_lengths(std::span<const std::uint32_t> rows) const;
  [[nodiscard]] LengthClass length_of(const Records& records,
                                      std::span<const std::uint32_t> rows) const;
  [[nodiscard]] Peers peers() const;
  /// Has `scorer` count this rank's share of the rows.
  [[nodiscard]] Scorer score_share(const Records& records, Scorer scorer);
  [[nodiscard]] Scores evaluate_tokens(const Records& records);
  [[nodiscard]] Executable& evaluation_for(const Records& records,
                                           std::span<const std::uint32_t> rows);

  std::map<std::int64_t, BatchPlan> batch_plans_;  ///< By the global batch's rows: full, and short.
  /// By their rows, which are always the capacity unless the model is of language.
  std::map<std::pair<std::int64_t, LengthClass>, std::unique_ptr<Executable>> evaluations_;
  Tensor scores_;
  std::unique_ptr<Executable> norm_;
  std::unique_ptr<Executable> gather_moments_;
  std::unique_ptr<Executable> save_best_;
  std::unique_ptr<Executable> restore_best_;
};

}  // namespace gpurun
