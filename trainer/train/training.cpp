#include "trainer/train/training.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/random.h"
#include "common/protocol/metrics.h"
#include "trainer/model/initial_weights.h"
#include "trainer/train/algorithms.h"
#include "trainer/train/allocation.h"
#include "trainer/train/baseline.h"
#include "trainer/train/batch_order.h"
#include "trainer/train/checkpointer.h"
#include "trainer/train/heap_meter.h"
#include "trainer/train/importance.h"
#include "trainer/train/initial_state.h"
#include "trainer/train/learning_rate.h"
#include "trainer/train/prefetcher.h"
#include "trainer/train/replica.h"
#include "trainer/train/sample_answers.h"
#include "trainer/train/step_totals_reader.h"
#include "trainer/train/tensor_stream.h"

namespace gpurun {
namespace {

/// What a batch's summed loss is divided by.
double total_weight(const TrainingSetup& setup, std::span<const std::uint32_t> rows) {
  const Records& records = setup.dataset.train;
  const std::vector<float>& weights = setup.objective.class_weights;
  if (setup.dataset.target.task == Task::language_model) {
    double tokens = 0;
    for (const std::uint32_t row : rows) tokens += records.classes()[row];
    return tokens;
  }
  if (weights.empty()) return static_cast<double>(std::ssize(rows) * records.format.targets);
  double total = 0;
  for (const std::uint32_t row : rows)
    total += weights[static_cast<std::size_t>(records.classes()[row])];
  return total;
}

StepParams step_params_for(const TrainingSetup& setup, std::int64_t step, double learning_rate,
                           std::span<const std::uint32_t> rows) {
  const OptimizerConfig& rule = setup.objective.rule;
  const auto updates = static_cast<double>(step + 1);
  const double weight = total_weight(setup, rows);
  return {
      .seed = setup.experiment.train.seed,
      .step = static_cast<unsigned>(step),
      .loss_scale = weight > 0 ? static_cast<float>(1 / weight) : 0,
      .learning_rate = static_cast<float>(learning_rate),
      .first_correction = static_cast<float>(1 / (1 - std::pow(rule.beta1, updates))),
      .second_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, updates)))};
}

/// One run of the training loop, on one rank.
class Training {
 public:
  Training(const TrainingSetup& setup, TrainingState state, Replica& replica, Backend& backend,
           Checkpointer& checkpointer, TrainingObserver& observer, Profiler* profiler)
      : setup_(setup),
        spec_(setup.experiment.train),
        state_(std::move(state)),
        replica_(replica),
        backend_(backend),
        checkpointer_(checkpointer),
        observer_(observer),
        profiler_(profiler),
        totals_reader_(setup, backend, observer, state_),
        order_(static_cast<std::size_t>(setup.dataset.train.rows)),
        prefetcher_(setup.dataset.train),
        steps_(state_.progress.step),
        saved_step_(steps_) {}

  TrainingOutcome run() {
    if (epoch_is_complete()) close_epoch();
    while (steps_ < setup_.total_steps && !out_of_patience() && !totals_reader_.stop_agreed()) {
      const bool wanted = train_until_a_pause();
      // A stop does not wait for validation, which the resumed run then starts with.
      if (epoch_is_complete() && !totals_reader_.stop_agreed()) close_epoch();
      if (wanted) save();
    }
    // This comes before a short last epoch is closed, so that a longer job can go on from it.
    save();
    outcome_.stopped = totals_reader_.stop_agreed() && steps_ < setup_.total_steps;
    if (!outcome_.stopped && state_.open_epoch.rows > 0) close_epoch();
    keep_weights();
    if (!outcome_.stopped && setup_.dataset.test.rows > 0) {
      outcome_.test = measure("test", setup_.dataset.test);
    }
    if (!outcome_.stopped) judge_model();
    return conclude();
  }

 private:
  [[nodiscard]] bool epoch_is_complete() const {
    return state_.open_epoch.rows == setup_.dataset.train.rows;
  }

  [[nodiscard]] bool out_of_patience() const {
    const std::int64_t closed = state_.progress.epoch - (state_.open_epoch.rows > 0 ? 1 : 0);
    return spec_.early_stopping && closed - state_.best_epoch >= *spec_.early_stopping;
  }

  /// The rows of the next step.
  std::span<const std::uint32_t> next_rows() {
    const std::int64_t epoch = steps_ / setup_.steps_per_epoch;
    if (std::exchange(ordered_epoch_, epoch) != epoch) {
      const Stopwatch watch;
      std::iota(order_.begin(), order_.end(), 0);
      if (spec_.shuffle)
        Random(spec_.seed, RandomStream::shuffle, static_cast<std::uint32_t>(epoch))
            .shuffle(order_);
      prefetcher_.watch(rows_read_in(steps_));
      outcome_.seconds.input += watch.seconds();
    }
    // Rows in order are what the kernel reads ahead by itself, and a GPU may have them all.
    const std::optional<GpuRole>& gpu = replica_.role().gpu;
    if (spec_.shuffle && !(gpu && gpu->resident) && prefetcher_.is_needed())
      request_coming_rows(epoch);
    if (setup_.network.input.packed) {
      const Stopwatch watch;
      even_out_tokens(setup_.dataset.train, rows_of(steps_));
      outcome_.seconds.input += watch.seconds();
    }
    return rows_of(steps_);
  }

  /// For a step of the epoch that `order_` is of.
  [[nodiscard]] std::span<std::uint32_t> rows_of(std::int64_t step) {
    const auto size = static_cast<std::size_t>(setup_.batch_rows);
    const auto left =
        std::span(order_).subspan(static_cast<std::size_t>(step % setup_.steps_per_epoch) * size);
    return left.first(std::min(left.size(), size));
  }

  /// Of packed rows, a worker also reads the lengths of the other workers'.
  [[nodiscard]] std::span<const std::uint32_t> rows_read_in(std::int64_t step) {
    return setup_.network.input.packed ? rows_of(step) : replica_.own_rows(rows_of(step));
  }

  void request_coming_rows(std::int64_t epoch) {
    const Stopwatch watch;
    const std::int64_t end = std::min({steps_ + 1 + prefetcher_.batches_ahead(setup_.batch_rows),
                                       (epoch + 1) * setup_.steps_per_epoch, setup_.total_steps});
    for (requested_ = std::max(requested_, steps_); requested_ < end; ++requested_) {
      prefetcher_.request(rows_read_in(requested_));
    }
    outcome_.seconds.input += watch.seconds();
  }

  /// Trains to the end of the epoch or the run, or until the ranks agree to stop or to make a
  /// checkpoint. Returns whether one is wanted.
  bool train_until_a_pause() {
    const Stopwatch watch;
    const Usage before = backend_.usage();
    const std::int64_t epoch = steps_ / setup_.steps_per_epoch + 1;
    const std::int64_t last = std::min(epoch * setup_.steps_per_epoch, setup_.total_steps);
    bool wanted = false;
    while (steps_ < last && !wanted && !totals_reader_.stop_agreed()) {
      const std::span<const std::uint32_t> rows = next_rows();
      const double rate = learning_rate_at(spec_, steps_, setup_.total_steps);
      StepParams params = step_params_for(setup_, steps_, rate, rows);
      params.votes =
          StepTotalsReader::votes_for(observer_.stop_requested(), checkpointer_.time_is_up());
      outcome_.samples += replica_.step(rows, params, profiler_);
      ++outcome_.timed_steps;
      totals_reader_.record(epoch, std::ssize(rows), rate);
      record_batches();
      wanted = checkpointer_.is_due_after(++steps_) || totals_reader_.take_checkpoint_request();
    }
    totals_reader_.settle();
    record_batches();
    // A ReLU can hide a NaN from the loss, and the last update has no loss after it. This also
    // keeps it out of every checkpoint.
    if (!replica_.is_finite())
      report_divergence(setup_, steps_, "the weights hold NaN or infinity");

    const Usage after = backend_.usage();
    Timing& seconds = outcome_.seconds;
    seconds.loop += watch.seconds();
    seconds.input += after.input_seconds - before.input_seconds;
    seconds.communication += after.communication_seconds - before.communication_seconds;
    seconds.compute = seconds.loop - seconds.input - seconds.communication;
    return totals_reader_.take_checkpoint_request() || wanted;
  }

  void close_epoch() {
    record(totals_reader_.close_epoch());
    replica_.merge_statistics();
    if (setup_.dataset.validation.rows == 0) return;
    const Scores scores = measure("validation", setup_.dataset.validation);
    state_.validation = scores;
    if (!std::isfinite(scores.loss)) return;
    if (state_.best && !is_better(scores, *state_.best, spec_.metric)) return;
    state_.best = scores;
    state_.best_epoch = state_.progress.epoch;
    if (spec_.keep == Keep::best) replica_.save_best_weights();
  }

  void save() {
    if (std::exchange(saved_step_, steps_) == steps_) return;
    const Stopwatch watch;
    replica_.merge_statistics();  // Rank 0 saves, but its own may not be those that count.
    checkpointer_.save(state_, {outcome_.samples, outcome_.seconds});
    ++outcome_.checkpoints;
    outcome_.seconds.checkpoint += watch.seconds();
  }

  void keep_weights() {
    outcome_.kept_epoch = state_.progress.epoch;
    if (spec_.keep == Keep::best && state_.best) {
      replica_.restore_best_weights();
      outcome_.kept_epoch = state_.best_epoch;
      outcome_.validation = state_.best;
    } else if (state_.open_epoch.rows == 0) {
      outcome_.validation = state_.validation;
    }
  }

  Scores measure(const char* split, const Records& records) {
    const Stopwatch watch;
    Scores scores = replica_.evaluate(records);
    outcome_.seconds.evaluation += watch.seconds();
    record({.step = steps_,
            .epoch = state_.progress.epoch,
            .split = split,
            .scores = single_numbers(scores)});
    return scores;
  }

  void judge_model() {
    const Stopwatch watch;
    add_baselines(setup_, replica_, outcome_);
    outcome_.importance = measure_importance(setup_, steps_, replica_);
    outcome_.seconds.evaluation += watch.seconds();
  }

  void record(const MetricsRecord& measurement) {
    checkpointer_.note(measurement);
    observer_.measured(measurement);
  }

  void record_batches() {
    for (const MetricsRecord& batch : totals_reader_.take_batches()) record(batch);
  }

  TrainingOutcome conclude() {
    outcome_.stopped_early = !outcome_.stopped && steps_ < setup_.total_steps;
    outcome_.steps = steps_;
    outcome_.epochs = state_.progress.epoch;
    outcome_.flops = flops_per_row(setup_) * static_cast<double>(outcome_.samples);
    outcome_.micro_batch = replica_.capacity();
    outcome_.peak_bytes = backend_.usage().peak_bytes;
    return outcome_;
  }

  const TrainingSetup& setup_;
  const TrainSpec& spec_;
  TrainingState state_;
  Replica& replica_;
  Backend& backend_;
  Checkpointer& checkpointer_;
  TrainingObserver& observer_;
  Profiler* profiler_;
  StepTotalsReader totals_reader_;
  std::vector<std::uint32_t> order_;
  std::int64_t ordered_epoch_ = -1;
  Prefetcher prefetcher_;
  std::int64_t requested_ = 0;  ///< The first step whose rows the pager has not been given.
  std::int64_t steps_;          ///< Queued; `state_` has those whose totals have been read.
  std::int64_t saved_step_;
  TrainingOutcome outcome_;
};

}  // namespace

TrainingOutcome train(const Experiment& experiment, const Assignment& assignment, Backend& backend,
                      Communicator& communicator, TrainingObserver& observer,
                      const BackendMaker& make_cpu) {
  ensure(std::ssize(assignment.workers) == communicator.size(), "every planned worker has started");
  const TrainingSetup setup =
      make_training_setup(experiment, open_dataset(assignment.store, Verify::header));
  if (const auto saved = read_state(assignment.state)) backend.prefer(saved->algorithms);
  const std::unique_ptr<Replica> replica = allocate_replica(
      setup, assignment.workers, assignment.savings, backend, communicator, observer);
  if (const char* file = std::getenv("GPURUN_DUMP_PASSES");
      file != nullptr && communicator.rank() == 0) {
    write_atomically(file, replica->compiler().dump());
  }
  AlgorithmChoices algorithms = agree_on_algorithms(*replica, backend, communicator);
  HeapMeter heap;
  TrainingState state = begin_training(setup, assignment, *replica, communicator, observer);
  state.algorithms = std::move(algorithms);
  if (assignment.trial_seconds > 0) {
    observer.ready();
    return benchmark_steps(setup, *replica, backend, communicator, assignment.trial_seconds);
  }
  Checkpointer checkpointer(setup, assignment.checkpoint_interval, *replica, communicator,
                            observer);
  Profiler profiler(replica->compiler(), state.progress.step, setup.total_steps);
  observer.ready();
  Training training(setup, std::move(state), *replica, backend, checkpointer, observer,
                    assignment.profile ? &profiler : nullptr);
  TrainingOutcome outcome = training.run();
  outcome.profile = profiler.take_spans();
  if (communicator.rank() == 0) {
    stream_tensors(SavedFile::model, model_tensors(setup.network),
                   weights_metadata(setup, replica->largest_capacity(),
                                    replica->workers().front().gpu.has_value()),
                   *replica, observer);
  }
  if (communicator.rank() == 0 && !outcome.stopped)
    outcome.answers = sample_answers(setup, replica->compiler(), backend);
  if (!replica->role().gpu) outcome.peak_bytes += heap.peak_bytes();
  add_step_times(setup, *replica, backend, make_cpu, outcome);
  return outcome;
}

}  // namespace gpurun
