#include "common/protocol/messages.h"

#include <utility>

namespace gpurun {

// `Fields` finds the parts' functions by their argument's namespace, which rules out an unnamed
// one.

static void describe(Fields fields, GpuRole& gpu) {
  fields("uuid", gpu.uuid);
  fields("cublas", gpu.cublas);
  fields("cudnn", gpu.cudnn);
  fields("nccl", gpu.nccl);
  fields("workspace_bytes", gpu.workspace_bytes);
  fields("resident", gpu.resident);
  fields("graphs", gpu.graphs);
  fields("autotune", gpu.autotune);
  fields("urgent_sums", gpu.urgent_sums);
}

static void describe(Fields fields, WorkerRole& role) {
  fields("speed", role.speed);
  fields("micro_batch", role.micro_batch);
  fields("threads", role.threads);
  fields("cpus", role.cpus);
  fields("gpu", role.gpu);
}

static void describe(Fields fields, ClassScore& score) {
  fields("name", score.name);
  fields("rows", score.rows);
  fields("precision", score.precision);
  fields("recall", score.recall);
  fields("f1", score.f1);
}

static void describe(Fields fields, Comparison& comparison) {
  fields("name", comparison.name);
  fields("actual", comparison.actual);
  fields("predicted", comparison.predicted);
}

static void describe(Fields fields, Scores& scores) {
  fields("rows", scores.rows);
  fields("loss", scores.loss);
  fields("accuracy", scores.accuracy);
  fields("macro_f1", scores.macro_f1);
  fields("rmse", scores.rmse);
  fields("mae", scores.mae);
  fields("r2", scores.r2);
  fields("per_class", scores.per_class);
  fields("confusion", scores.confusion);
  fields("comparisons", scores.comparisons);
}

static void describe(Fields fields, Measurement& measurement) {
  fields("step", measurement.step);
  fields("epoch", measurement.epoch);
  fields("split", measurement.split);
  fields("scores", measurement.scores);
  fields("learning_rate", measurement.learning_rate);
}

static void describe(Fields fields, Timing& timing) {
  fields("loop", timing.loop);
  fields("input", timing.input);
  fields("compute", timing.compute);
  fields("communication", timing.communication);
  fields("evaluation", timing.evaluation);
  fields("checkpoint", timing.checkpoint);
}

static void describe(Fields fields, WorkDone& effort) {
  fields("samples", effort.samples);
  fields("seconds", effort.seconds);
}

static void describe(Fields fields, StepTimes& pace) {
  fields("step", pace.step);
  fields("alone", pace.alone);
  fields("one_row", pace.one_row);
  fields("on_cpu", pace.on_cpu);
}

static void describe(Fields fields, Span& span) {
  fields("name", span.name);
  fields("method", span.method);
  fields("step", span.step);
  fields("start", span.start);
  fields("seconds", span.seconds);
  fields("flops", span.flops);
}

static void describe(Fields fields, Diagnosis& diagnosis) {
  std::string fault(name_of(diagnosis.fault));
  fields("fault", fault);
  diagnosis.fault = fault_named(fault);
  fields("where", diagnosis.where);
  fields("cause", diagnosis.cause);
  fields("remedy", diagnosis.remedy);
}

/// As a list of its keys and a list of its values.
template <typename Map>
static void transfer_map(Fields fields, const char* keys_name, const char* values_name, Map& map) {
  std::vector<std::string> keys;
  std::vector<std::string> values;
  for (const auto& [key, value] : map) {
    keys.push_back(key);
    values.push_back(value);
  }
  fields(keys_name, keys);
  fields(values_name, values);
  ensure(keys.size() == values.size(), "every key has a value");
  for (std::size_t i = 0; i < keys.size(); ++i) map[keys[i]] = values[i];
}

void describe(Fields fields, Hello& hello) {
  fields("pid", hello.pid);
  fields("version", hello.version);
}

void describe(Fields fields, Assign& assign) {
  fields("experiment", assign.assignment.experiment);
  fields("file", assign.assignment.places.file);
  transfer_map(fields, "keys", "places", assign.assignment.places.by_key);
  fields("starting_weights", assign.assignment.starting_weights);
  transfer_map(fields, "operations", "algorithms", assign.assignment.algorithms);
  fields("store", assign.assignment.store);
  fields("workers", assign.assignment.workers);
  fields("patience_ms", assign.assignment.patience_ms);
  fields("checkpoint_seconds", assign.assignment.checkpoint_interval.seconds);
  fields("checkpoint_steps", assign.assignment.checkpoint_interval.steps);
  fields("checkpoint_stretches", assign.assignment.checkpoint_interval.stretches);
  fields("profile", assign.assignment.profile);
  fields("trial_seconds", assign.assignment.trial_seconds);
  fields("has_best_weights", assign.assignment.has_best_weights);
  fields.payload(assign.assignment.state);
}

void describe(Fields fields, Heartbeat& heartbeat) {
  fields("collectives", heartbeat.collectives);
  fields("cpu_nanoseconds", heartbeat.cpu_nanoseconds);
  fields("waits", heartbeat.waits);
}

void describe(Fields fields, Reached& reached) {
  auto stage = static_cast<int>(reached.stage);
  fields("stage", stage);
  ensure(stage >= 0 && stage <= static_cast<int>(Stage::training), "a worker's stage is known");
  reached.stage = static_cast<Stage>(stage);
}

void describe(Fields fields, Progressed& progressed) {
  Progress& progress = progressed.progress;
  fields("step", progress.step);
  fields("epoch", progress.epoch);
  fields("rows", progress.rows);
  fields("loss", progress.loss);
  fields("learning_rate", progress.learning_rate);
}

void describe(Fields fields, Measured& measured) { fields("measurements", measured.measurements); }

void describe(Fields fields, Notice& notice) {
  fields("cause", notice.cause);
  fields("message", notice.message);
  fields("remedy", notice.remedy);
}

void describe(Fields fields, FellBack& fell_back) { describe(fields, fell_back.notice); }

void describe(Fields fields, SavePiece& piece) {
  bool model = piece.file == SavedFile::model;
  fields("model", model);
  piece.file = model ? SavedFile::model : SavedFile::checkpoint;
  fields.payload(piece.bytes);
}

void describe(Fields fields, PiecesTaken& taken) { fields("count", taken.count); }

void describe(Fields fields, Saved& saved) {
  fields("step", saved.end.step);
  fields("history", saved.end.history);
  fields("tensors", saved.end.tensors);
  fields("checksums", saved.end.checksums);
  fields("efforts", saved.end.efforts);
  fields.payload(saved.end.state);
}

void describe(Fields fields, Fetch& fetch) {
  fields("tensor", fetch.tensor);
  fields("first", fetch.first);
  fields("count", fetch.count);
}

void describe(Fields fields, Fetched& fetched) { fields.payload(fetched.floats); }

void describe(Fields fields, Finished& finished) {
  Outcome& outcome = finished.outcome;
  fields("stopped", outcome.stopped);
  fields("stopped_early", outcome.stopped_early);
  fields("steps", outcome.steps);
  fields("epochs", outcome.epochs);
  fields("kept_epoch", outcome.kept_epoch);
  fields("samples", outcome.samples);
  fields("micro_batch", outcome.micro_batch);
  fields("peak_bytes", outcome.peak_bytes);
  fields("seconds", outcome.seconds);
  fields("timed_steps", outcome.timed_steps);
  fields("flops", outcome.flops);
  fields("checkpoints", outcome.checkpoints);
  fields("pace", outcome.pace);
  fields("profile", outcome.profile);
  fields("validation", outcome.validation);
  fields("test", outcome.test);
}

void describe(Fields fields, Failed& failed) { fields("diagnoses", failed.diagnoses); }

}  // namespace gpurun
