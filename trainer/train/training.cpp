#include "trainer/train/training.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "trainer/core/error.h"
#include "trainer/core/random.h"
#include "trainer/core/stopwatch.h"
#include "trainer/model/weights.h"
#include "trainer/train/allocation.h"
#include "trainer/train/ledger.h"
#include "trainer/train/replica.h"
#include "trainer/train/schedule.h"

namespace gpurun {
namespace {

/// What a batch's summed loss is divided by.
double total_weight(const Blueprint& blueprint, std::span<const std::uint32_t> rows) {
  const Records& records = blueprint.dataset.train;
  const std::vector<float>& weights = blueprint.objective.class_weights;
  if (weights.empty()) return static_cast<double>(std::ssize(rows) * records.format.targets);
  double total = 0;
  for (const std::uint32_t row : rows)
    total += weights[static_cast<std::size_t>(records.classes()[row])];
  return total;
}

Controls controls_for(const Blueprint& blueprint, std::int64_t step, double learning_rate,
                      std::span<const std::uint32_t> rows) {
  const UpdateRule& rule = blueprint.objective.rule;
  const auto updates = static_cast<double>(step + 1);
  const double weight = total_weight(blueprint, rows);
  return {
      .seed = blueprint.experiment.train.seed,
      .step = static_cast<unsigned>(step),
      .loss_scale = weight > 0 ? static_cast<float>(1 / weight) : 0,
      .learning_rate = static_cast<float>(learning_rate),
      .first_correction = static_cast<float>(1 / (1 - std::pow(rule.beta1, updates))),
      .second_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, updates)))};
}

/// One run of the training loop, on one rank.
class Training {
 public:
  Training(const Blueprint& blueprint, Replica& replica, Backend& backend, Observer& observer)
      : blueprint_(blueprint),
        spec_(blueprint.experiment.train),
        replica_(replica),
        backend_(backend),
        observer_(observer),
        ledger_(blueprint, backend, observer),
        order_(static_cast<std::size_t>(blueprint.dataset.train.rows)) {}

  Outcome run() {
    while (outcome_.steps < blueprint_.total_steps && !outcome_.stopped_early) {
      train_epoch();
      outcome_.stopped = ledger_.stop_agreed() && outcome_.steps < blueprint_.total_steps;
      if (outcome_.stopped) break;
      if (blueprint_.dataset.validation.rows > 0) validate();
    }
    keep_weights();
    if (!outcome_.stopped && blueprint_.dataset.test.rows > 0) {
      outcome_.test = measure("test", blueprint_.dataset.test);
    }
    outcome_.micro_batch = replica_.capacity();
    outcome_.peak_bytes = backend_.usage().peak_bytes;
    return outcome_;
  }

 private:
  void train_epoch() {
    const Stopwatch watch;
    const Usage before = backend_.usage();
    std::iota(order_.begin(), order_.end(), 0);
    if (spec_.shuffle) {
      Random(spec_.seed, Purpose::shuffle, static_cast<std::uint32_t>(outcome_.epochs))
          .shuffle(order_);
    }
    const double shuffling = watch.seconds();
    ++outcome_.epochs;

    std::span<const std::uint32_t> left = order_;
    while (!left.empty() && outcome_.steps < blueprint_.total_steps && !ledger_.stop_agreed()) {
      const auto rows =
          left.first(std::min(left.size(), static_cast<std::size_t>(blueprint_.batch_rows)));
      const double rate = learning_rate_at(spec_, outcome_.steps, blueprint_.total_steps);
      Controls controls = controls_for(blueprint_, outcome_.steps, rate, rows);
      controls.stop = observer_.stop_requested() ? 1 : 0;
      outcome_.samples += replica_.step(rows, controls);
      ++outcome_.steps;
      ledger_.record(outcome_.epochs, std::ssize(rows), rate);
      left = left.subspan(rows.size());
    }
    const Measurement mean = ledger_.close_epoch();

    replica_.merge_statistics();
    // A ReLU can hide a NaN from the loss, and the last update has no loss after it.
    if (!replica_.weights_are_finite()) {
      report_divergence(blueprint_, outcome_.steps, "the weights hold NaN or infinity");
    }
    const Usage after = backend_.usage();
    Timing& seconds = outcome_.seconds;
    seconds.loop += watch.seconds();
    seconds.input += shuffling + after.input_seconds - before.input_seconds;
    seconds.communication += after.communication_seconds - before.communication_seconds;
    seconds.compute = seconds.loop - seconds.input - seconds.communication;
    observer_.measured(mean);
  }

  void validate() {
    const Scores scores = measure("validation", blueprint_.dataset.validation);
    outcome_.validation = scores;
    if (scores.loss < best_.loss) {
      best_ = scores;
      best_epoch_ = outcome_.epochs;
      if (spec_.keep == Keep::best) replica_.remember_as_best();
    }
    outcome_.stopped_early = spec_.early_stopping && outcome_.steps < blueprint_.total_steps &&
                             outcome_.epochs - best_epoch_ >= *spec_.early_stopping;
  }

  void keep_weights() {
    outcome_.kept_epoch = outcome_.epochs;
    if (spec_.keep == Keep::best && best_epoch_ > 0) {
      replica_.return_to_best();
      outcome_.kept_epoch = best_epoch_;
      outcome_.validation = best_;
    } else if (outcome_.stopped) {
      outcome_.validation.reset();  // It was of earlier weights.
    }
  }

  Scores measure(const char* split, const Records& records) {
    const Stopwatch watch;
    Scores scores = replica_.evaluate(records);
    outcome_.seconds.evaluation += watch.seconds();
    Measurement line{
        .step = outcome_.steps, .epoch = outcome_.epochs, .split = split, .scores = scores};
    line.scores.per_class.clear();
    line.scores.confusion.clear();
    observer_.measured(line);
    return scores;
  }

  const Blueprint& blueprint_;
  const TrainSpec& spec_;
  Replica& replica_;
  Backend& backend_;
  Observer& observer_;
  Ledger ledger_;
  std::vector<std::uint32_t> order_;
  Outcome outcome_;
  Scores best_{.loss = std::numeric_limits<double>::infinity()};
  std::int64_t best_epoch_ = 0;
};

}  // namespace

Outcome train(const Assignment& assignment, Backend& backend, Communicator& communicator,
              Observer& observer) {
  ensure(std::ssize(assignment.workers) == communicator.size(), "every planned worker has started");
  const Blueprint blueprint = make_blueprint(assignment.experiment, open_dataset(assignment.store));
  const std::unique_ptr<Replica> replica =
      allocate_replica(blueprint, assignment.workers, backend, communicator, observer);
  replica->initialize();
  observer.ready();
  Outcome outcome = Training(blueprint, *replica, backend, observer).run();
  if (communicator.rank() == 0) outcome.weights = write_weights_file(blueprint, replica->weights());
  return outcome;
}

}  // namespace gpurun
