#include "common/protocol/messages.h"

namespace gpurun {

// `Fields` finds these by their argument's namespace, which rules out an unnamed one.
static void describe(Fields fields, KeyLocations& places) {
  std::vector<std::vector<std::string>> by_key;
  by_key.reserve(places.by_key.size());
  for (const auto& [key, place] : places.by_key) by_key.push_back({key, place});
  fields.each("file, by_key", places.file, by_key);
  for (const std::vector<std::string>& entry : by_key) places.by_key[entry.at(0)] = entry.at(1);
}

static void describe(Fields fields, MemorySavings& savings) {
  auto sharding = static_cast<int>(savings.sharding);
  fields.each("sharding, recompute", sharding, savings.recompute);
  ensure(sharding >= 0 && sharding < std::ssize(kShardingNames), "a kind of sharding is known");
  savings.sharding = static_cast<Sharding>(sharding);
}

GPURUN_FIELDS(SavedEntry, name, checksum, shard);
GPURUN_FIELDS(SampleAnswer, prompt, expected, answer);
GPURUN_FIELDS(GpuRole, uuid, cublas, cudnn, nccl, workspace_bytes, resident, graphs, autotune,
              urgent_sums);
GPURUN_FIELDS(WorkerRole, speed, micro_batch, threads, cpus, gpu);
GPURUN_FIELDS(ClassScore, name, rows, precision, recall, f1, auc, average_precision);
GPURUN_FIELDS(RocCurve, name, false_positive_rate, true_positive_rate);
GPURUN_FIELDS(CalibrationBin, answers, predicted, observed);
GPURUN_FIELDS(ColumnImportance, name, rise);
GPURUN_FIELDS(PredictionSample, name, actual, predicted);
GPURUN_FIELDS(Scores, rows, loss, accuracy, macro_f1, micro_f1, auc, average_precision, rmse, mae,
              r2, per_class, confusion, comparisons, tokens, roc, calibration);
GPURUN_FIELDS(MetricsRecord, step, epoch, split, scores, learning_rate);
GPURUN_FIELDS(Timing, loop, input, compute, communication, evaluation, checkpoint);
GPURUN_FIELDS(WorkDone, samples, seconds);
GPURUN_FIELDS(StepTimes, step, alone, one_row, on_cpu);
GPURUN_FIELDS(Span, name, method, step, start, seconds, flops);
GPURUN_FIELDS(TrainingOutcome, stopped, stopped_early, steps, epochs, kept_epoch, samples,
              micro_batch, peak_bytes, seconds, timed_steps, flops, checkpoints, pace, profile,
              validation, test, answers, validation_baseline, test_baseline, importance);
GPURUN_FIELDS(Progress, step, epoch, rows, loss, learning_rate);
GPURUN_FIELDS(CheckpointInterval, seconds, steps, stretches);
GPURUN_FIELDS(Assignment, experiment, places, starting_weights, description, store, workers,
              savings, timeout_ms, checkpoint_interval, profile, trial_seconds, state,
              has_best_weights);

static void describe(Fields fields, Diagnosis& diagnosis) {
  std::string fault(name_of(diagnosis.fault));
  fields.each("fault, where, cause, remedy", fault, diagnosis.where, diagnosis.cause,
              diagnosis.remedy);
  diagnosis.fault = fault_named(fault);
}

void describe(Fields fields, Assign& assign) { describe(fields, assign.assignment); }

void describe(Fields fields, StageReached& reached) {
  auto stage = static_cast<int>(reached.stage);
  fields("stage", stage);
  ensure(stage >= 0 && stage <= static_cast<int>(Stage::training), "a worker's stage is known");
  reached.stage = static_cast<Stage>(stage);
}

void describe(Fields fields, Progressed& progressed) { describe(fields, progressed.progress); }

void describe(Fields fields, Measured& measured) { fields("measurements", measured.measurements); }

void describe(Fields fields, FellBack& fell_back) { describe(fields, fell_back.notice); }

void describe(Fields fields, SavePiece& piece) {
  bool model = piece.file == SavedFile::model;
  fields("model", model);
  piece.file = model ? SavedFile::model : SavedFile::checkpoint;
  fields.payload(piece.bytes);
}

void describe(Fields fields, Saved& saved) {
  fields("step", saved.end.step);
  fields("history", saved.end.history);
  fields("tensors", saved.end.tensors);
  fields("efforts", saved.end.work_done);
  fields.payload(saved.end.state);
}

void describe(Fields fields, Fetched& fetched) { fields.payload(fetched.floats); }

void describe(Fields fields, Finished& finished) { describe(fields, finished.outcome); }

void describe(Fields fields, Failed& failed) { fields("diagnoses", failed.diagnoses); }

}  // namespace gpurun
