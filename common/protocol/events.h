#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What workers tell the supervisor.
namespace gpurun {

/// The state of training after a step.
struct Progress {
  std::int64_t step = 0;   ///< Steps done.
  std::int64_t epoch = 0;  ///< The epoch of that step, from 1.
  std::int64_t rows = 0;   ///< Trained so far, by all workers.
  double loss = 0;         ///< Of that step's batch.
  double learning_rate = 0;
};

struct ClassScore {
  std::string name;
  std::int64_t rows = 0;
  double precision = 0;
  double recall = 0;
  double f1 = 0;
  std::optional<double> auc;  ///< Against the rest. A class of no rows, or of all, has neither.
  std::optional<double> average_precision;
};

/// The corners of one class's curve, from (0, 0) to (1, 1), to within a hundredth.
struct RocCurve {
  std::string name;
  std::vector<double> false_positive_rate;
  std::vector<double> true_positive_rate;
};

/// The answers whose probability is in one tenth of its range.
struct CalibrationBin {
  std::int64_t answers = 0;
  double predicted = 0;  ///< Their mean probability.
  double observed = 0;   ///< The share of them that was true.
};

/// One target of a regression in some rows, evenly spread over a split, in its own units.
struct PredictionSample {
  std::string name;
  std::vector<double> actual;
  std::vector<double> predicted;
};

/// How well a model did on some rows. A metric that does not apply is absent. Regression metrics
/// are in the target's own units; the loss is on the standardised target.
struct Scores {
  std::int64_t rows = 0;
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> macro_f1;
  std::optional<double> micro_f1;  ///< Only of labels, whose `accuracy` is of whole rows.
  std::optional<double> auc;
  std::optional<double> average_precision;
  std::optional<double> rmse;
  std::optional<double> mae;
  std::optional<double> r2;
  std::vector<ClassScore> per_class;
  std::vector<std::vector<std::int64_t>> confusion;  ///< [true class][predicted class]
  std::vector<PredictionSample> comparisons;         ///< Of the first few targets.
  std::int64_t tokens = 0;    ///< Those that a language model's loss is the mean over.
  std::vector<RocCurve> roc;  ///< Of the second of two classes, or else of the few weakest.
  std::vector<CalibrationBin> calibration;
};

/// The rise in the validation loss when a column of a table is shuffled.
struct ColumnImportance {
  std::string name;
  double rise = 0;
};

/// One line of `metrics.jsonl`; its scores are only single numbers.
struct MetricsRecord {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::string split;  ///< "train" (the mean over the epoch's steps), "validation" or "test".
  Scores scores;
  std::optional<double> learning_rate;
};

/// Where one worker's time went, in seconds.
struct Timing {
  double loop = 0;  ///< Wall time of the training steps: input + compute + communication.
  double input = 0;
  double compute = 0;
  double communication = 0;
  double evaluation = 0;
  double checkpoint = 0;  ///< For which training had to wait.
};

/// What one worker has done since it started.
struct WorkDone {
  std::int64_t samples = 0;
  Timing seconds;
};

/// A tensor in one of a checkpoint's files.
struct SavedEntry {
  std::string name;
  std::string checksum;
  int shard = 0;  ///< The rank that has streamed it.
};

/// The end of a checkpoint, whose tensors have gone before it.
struct CheckpointEnd {
  std::int64_t step = 0;
  std::string state;    ///< `write_state`
  std::string history;  ///< `write_measurement`, for each since the checkpoint before.
  std::vector<SavedEntry> tensors;
  std::vector<WorkDone> work_done;  ///< By rank.
};

/// Rank 0 streams these, as safetensors files. Under sharding each rank streams one of a
/// checkpoint.
enum class SavedFile : std::uint8_t { checkpoint, model };

/// The seconds that steps took when they were timed apart from training; 0 where they were not.
struct StepTimes {
  double step = 0;     ///< With the other workers.
  double alone = 0;    ///< On this worker's share, without the others.
  double one_row = 0;  ///< Likewise on one row, which is nearly all fixed cost.
  double on_cpu = 0;   ///< For a GPU's worker: the whole batch on one thread of the CPU.
};

/// One operation in one step, for a profile.
struct Span {
  std::string name;
  std::string method;  ///< `Executable::method_of`
  std::int64_t step = 0;
  double start = 0;  ///< In seconds since the first span.
  double seconds = 0;
  double flops = 0;
};

/// How a language model goes on from the start of a row, in tokens.
struct SampleAnswer {
  std::vector<int> prompt;
  std::vector<int> expected;  ///< How the row itself goes on.
  std::vector<int> answer;    ///< It may run past an end token.
};

/// What a worker has to say when training is over.
struct TrainingOutcome {
  bool stopped = false;        ///< It ended on a stop request, before its last step.
  bool stopped_early = false;  ///< `early_stopping` ended it.
  std::int64_t steps = 0;
  std::int64_t epochs = 0;       ///< Begun.
  std::int64_t kept_epoch = 0;   ///< The epoch whose weights were kept.
  std::int64_t samples = 0;      ///< Rows that this worker trained, since it started.
  std::int64_t micro_batch = 0;  ///< The most rows that it held at once.
  std::int64_t peak_bytes = 0;   ///< The most that it had allocated on its device.
  Timing seconds;
  std::int64_t timed_steps = 0;  ///< Those that `seconds` is of.
  double flops = 0;              ///< Of those steps, on this worker; see `flops_of`.
  std::int64_t checkpoints = 0;  ///< Made meanwhile.
  StepTimes pace;
  std::vector<Span> profile;
  std::optional<Scores> validation;  ///< Of the weights that were kept.
  std::optional<Scores> test;
  std::vector<SampleAnswer> answers;
  std::optional<Scores> validation_baseline;  ///< Of the trivial model, on the same rows.
  std::optional<Scores> test_baseline;
  std::vector<ColumnImportance> importance;  ///< The highest first.
};

}  // namespace gpurun
