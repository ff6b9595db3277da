#include "runner/report/summary.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include "common/core/json.h"
#include "common/protocol/metrics.h"
#include "common/text/error_text.h"
#include "runner/job/command_secrets.h"
#include "runner/plan/peak_flops.h"
#include "runner/report/speed_verdict.h"
#include "runner/runs/json_text.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {
namespace {

constexpr int kSummaryFormat = 1;

void put_if(Json& json, const char* key, const std::optional<double>& value) {
  if (value) json[key] = *value;
}

Json of_rank(const std::map<int, int>& values, int rank) {
  return values.contains(rank) ? Json(values.at(rank)) : Json();
}

/// The keys that every summary begins with. gpurun cannot see a command's steps, but whoever reads
/// summaries may rely on them.
Json status_json(const RunState& state) {
  const AttemptResult& result = state.result;
  const bool failed = result.signal == 0 && !result.failure.empty();
  const char* status = result.signal != 0 ? "stopped" : failed ? "failed" : "finished";
  const bool waits = !state.ended && !state.waiting_for.empty();
  if (!state.ended) status = waits ? "waiting" : "running";
  Json json = {{"format", kSummaryFormat}, {"status", status}};
  if (waits) json["waiting_for"] = state.waiting_for;
  if (state.ended) json["exit_code"] = result.exit_code();
  if (failed) json["error"] = notice_json(notice_of(result.failure.front()));
  json["steps"] = state.progress.step;
  json["epochs"] = state.progress.epoch;
  json["restarts"] = state.restarts;
  return json;
}

/// What every plan and summary says of its workers, and of the devices.
void put_workers(Json& json, const Plan& plan, const RunState& state) {
  int rank = state.ranks.first_rank;
  for (const PlannedWorker& worker : plan.workers) {
    json["workers"].push_back({{"rank", rank},
                               {"host", worker.host},
                               {"pid", of_rank(state.pids, rank)},
                               {"device", worker.device},
                               {"name", worker.name},
                               {"uuid", worker.gpu ? Json(worker.gpu->uuid) : Json()},
                               {"threads", worker.role.threads}});
    ++rank;
  }
  json["fallbacks"] = notices_json(plan.fallbacks, state.fallbacks);
  json["warnings"] = notices_json(plan.warnings, state.warnings);
  json["notices"] = notices_json(plan.notices);
}

/// `more` are the keys that depend on the kind of job.
Json gpu_json(const Gpu& gpu, const GpuUsage& usage, const Json& more) {
  Json json = {{"index", gpu.index},
               {"total_bytes", gpu.total_bytes},
               {"free_bytes", gpu.free_bytes},
               {"use", or_null(usage.mean_use())},
               {"used_bytes", or_null(usage.most_used_bytes())},
               {"temperature", or_null(usage.most_heat())},
               {"throttles", usage.throttles()}};
  json.update(more);
  return json;
}

Json trainer_gpu_json(const PlannedWorker& worker, const GpuUsages& usages) {
  if (!worker.gpu || !worker.role.gpu) return nullptr;
  const GpuRole& role = *worker.role.gpu;
  const auto path = [](const std::string& library) {
    return library.empty() ? Json() : Json(library);
  };
  const Json libraries = {
      {"cublas", path(role.cublas)}, {"cudnn", path(role.cudnn)}, {"nccl", path(role.nccl)}};
  return gpu_json(*worker.gpu, usage_of(*worker.gpu, usages),
                  {{"data", role.resident ? "resident" : "streamed"},
                   {"workspace_bytes", role.workspace_bytes},
                   {"libraries", libraries}});
}

Json command_gpu_json(const std::string& host, const Gpu& gpu, const GpuUsages& usages) {
  const GpuUsage usage = usage_of(gpu, usages);
  return gpu_json(gpu, usage,
                  {{"host", host},
                   {"name", gpu.name},
                   {"uuid", gpu.uuid},
                   {"touched", or_null(usage.touched())},
                   {"program_bytes", or_null(usage.own_bytes())}});
}

/// The keys that a plan and a summary have in common.
void put_plan(Json& json, const Dataset& data, const Plan& plan, const RunState& state) {
  json["communicator"] = plan.communicator();
  json["precision"] = name_of(plan.precision);
  json["gradient_precision"] = plan.bf16_gradients ? "bf16" : "fp32";
  json["shard"] = name_of(plan.savings.sharding);
  json["recompute"] = plan.savings.recompute;
  put_workers(json, plan, state);
  const RunTotals totals = state.totals(plan);
  const std::vector<TrainingOutcome>& outcomes = state.result.outcomes;
  for (std::size_t rank = 0; rank < plan.workers.size(); ++rank) {
    const PlannedWorker& worker = plan.workers[rank];
    const bool ended = rank < outcomes.size();
    json["workers"][rank].update(
        {{"share", worker.share},
         {"micro_batch", ended ? outcomes[rank].micro_batch : worker.role.micro_batch},
         {"samples", ended ? totals.samples_of(plan, rank) : 0},
         {"planned_bytes", worker.planned_bytes},
         {"peak_bytes", ended ? outcomes[rank].peak_bytes : 0},
         {"gpu", trainer_gpu_json(worker, state.gpus)}});
  }
  json["data"] = {{"train_rows", data.train.rows},
                  {"validation_rows", data.validation.rows},
                  {"test_rows", data.test.rows},
                  {"classes", data.target.classes}};
}

void put_command_plan(Json& json, const Job& job, const CommandPlan& plan, const RunState& state) {
  json["command"] = masked_words(job.command.words);
  json["program"] = plan.programs.front();
  json["workdir"] = job.command.workdir.string();
  json["communicator"] = "none";
  put_workers(json, plan, state);
  for (std::size_t i = 0; i < plan.workers.size(); ++i) {
    const PlannedWorker& worker = plan.workers[i];
    Json& entry = json["workers"][i];
    entry["exit_code"] = of_rank(state.exit_codes, state.ranks.first_rank + static_cast<int>(i));
    entry["gpu"] = worker.gpu ? command_gpu_json(worker.host, *worker.gpu, state.gpus) : Json();
  }
  json["gpus"] = Json::array();
  for (const auto& [host, gpu] : plan.given_gpus()) {
    json["gpus"].push_back(command_gpu_json(host, gpu, state.gpus));
  }
}

void put_metrics(Json& json, const Scores& scores) {
  json["rows"] = scores.rows;
  json["loss"] = scores.loss;
  for (const Metric& metric : kMetrics) put_if(json, metric.key, scores.*metric.value);
  if (scores.tokens == 0) return;
  json["perplexity"] = std::exp(scores.loss);
  json["tokens"] = scores.tokens;
}

void put_scores(Json& json, const Scores& scores) {
  put_metrics(json, scores);
  if (scores.per_class.empty()) return;
  if (const std::string_view name = positive_class_of(scores); !name.empty())
    json["positive_class"] = name;
  for (const ClassScore& score : scores.per_class) {
    json["per_class"][score.name] = {{"rows", score.rows},
                                     {"precision", score.precision},
                                     {"recall", score.recall},
                                     {"f1", score.f1}};
    put_if(json["per_class"][score.name], "auc", score.auc);
    put_if(json["per_class"][score.name], "average_precision", score.average_precision);
  }
  if (!scores.micro_f1) json["confusion"] = scores.confusion;
}

void put_outcome(Json& json, const TrainingOutcome& outcome) {
  if (outcome.validation) put_scores(json["validation"], *outcome.validation);
  if (outcome.test) put_scores(json["test"], *outcome.test);
  if (const auto& scores = outcome.validation_baseline)
    put_metrics(json["baseline"]["validation"], *scores);
  if (const auto& scores = outcome.test_baseline) put_metrics(json["baseline"]["test"], *scores);
  for (const auto& [name, rise] : outcome.importance) json["importance"][name] = rise;
}

void put_results(Json& json, const Plan& plan, const RunState& state) {
  const TrainingOutcome& outcome = state.result.outcomes.front();
  json["steps"] = outcome.steps;
  json["epochs"] = outcome.epochs;
  json["kept_epoch"] = outcome.kept_epoch;
  const Verdict verdict = judge_speed(plan, state.result.outcomes, state.time.startup);
  const Verdict::Shares& shares = verdict.shares;
  json["verdict"] = {{"bound_by", verdict.bound_by},
                     {"message", verdict.message},
                     {"shares",
                      {{"input", shares.input},
                       {"compute", shares.compute},
                       {"communication", shares.communication},
                       {"overhead", shares.overhead}}},
                     {"flops_per_second", verdict.flops_per_second},
                     {"advice", verdict.advice},
                     {"gain", verdict.gain > 0 ? Json(verdict.gain) : Json()}};
  put_outcome(json, outcome);
}

}  // namespace

std::string summary_json(const TrainingSetup& setup, const Plan& plan, const RunState& state) {
  Json json = status_json(state);
  put_plan(json, setup.dataset, plan, state);
  const RunTotals totals = state.totals(plan);
  for (const RunTotals::Worker& worker : totals.workers) {
    if (worker.is_in(plan)) continue;
    json["earlier_workers"].push_back({{"rank", worker.rank},
                                       {"device", worker.device},
                                       {"name", worker.name},
                                       {"samples", worker.samples}});
  }
  json["samples_per_second"] = totals.samples_per_second();
  if (const double tokens = tokens_per_row(setup); tokens > 0)
    json["tokens_per_second"] = totals.samples_per_second() * tokens;
  if (const double peak = peak_flops(plan); peak > 0 && totals.samples_per_second() > 0)
    json["share_of_peak"] = totals.samples_per_second() * flops_per_row(setup) / peak;
  const Timing& timing = totals.seconds;
  json["seconds"] = {{"total", state.wall_time().total}, {"startup", state.wall_time().startup},
                     {"waiting", state.waited},          {"input", timing.input},
                     {"compute", timing.compute},        {"communication", timing.communication},
                     {"evaluation", timing.evaluation},  {"checkpoint", timing.checkpoint}};
  json["metric"] = setup.experiment.train.metric;
  if (!state.result.outcomes.empty()) put_results(json, plan, state);
  return json_text(json);
}

std::string command_summary_json(const Job& job, const CommandPlan& plan, const RunState& state) {
  const AttemptResult& result = state.result;
  Json json = status_json(state);
  if (json.contains("error")) {
    if (result.kind) json["error"]["cause"] = *result.kind;
    json["error"]["rank"] = or_null(result.rank);
    json["error"]["exit_code"] = result.exit_code();
  }
  put_command_plan(json, job, plan, state);
  json["snapshot"] = job.command.snapshot.empty() ? Json() : Json(job.command.snapshot.string());
  json["git"] =
      state.git ? Json{{"commit", state.git->commit}, {"dirty", state.git->dirty}} : Json();
  json["seconds"] = {
      {"total", state.time.total}, {"startup", state.time.startup}, {"waiting", state.waited}};
  return json_text(json);
}

std::string summary_before_start(const std::string& summary, const std::string& earlier) {
  Json now = Json::parse(summary);
  Json json = Json::parse(earlier, nullptr, false);
  if (!json.is_object() || json["workers"].empty() || !json["seconds"].is_object()) {
    for (const char* key : {"workers", "gpus", "fallbacks", "notices"}) {
      if (now.contains(key)) now[key] = Json::array();
    }
    return json_text(now);
  }
  json["seconds"]["waiting"] = now["seconds"]["waiting"];
  for (const char* key : {"status", "waiting_for", "exit_code", "error"}) {
    if (now.contains(key)) {
      json[key] = now[key];
    } else {
      json.erase(key);
    }
  }
  return json_text(json);
}

std::string command_plan_json(const Job& job, const CommandPlan& plan) {
  Json json = {{"format", kSummaryFormat}};
  put_command_plan(json, job, plan, {});
  return json_text(json);
}

std::string plan_json(const TrainingSetup& setup, const Plan& plan) {
  Json json = {{"format", kSummaryFormat},
               {"steps", setup.total_steps},
               {"steps_per_epoch", setup.steps_per_epoch},
               {"batch_size", setup.batch_rows},
               {"parameters", setup.network.parameter_count()}};
  put_plan(json, setup.dataset, plan, {});
  json["columns"] = Json::array();
  for (const ColumnUse& column : setup.dataset.columns) {
    json["columns"].push_back({{"name", column.name}, {"use", column.use}});
  }
  for (const LayerRow& layer : setup.network.rows) {
    json["layers"].push_back({{"name", layer.name},
                              {"description", layer.description},
                              {"shape", layer.shape},
                              {"parameters", layer.parameters}});
  }
  return json_text(json);
}

std::string scores_json(const Scores& scores) {
  Json json;
  put_scores(json, scores);
  return json_text(json);
}

std::string outcome_json(const TrainingOutcome& outcome) {
  Json json = Json::object();
  put_outcome(json, outcome);
  return json_text(json);
}

std::string sample_json(const TrainingOutcome& outcome) {
  const std::optional<Scores>& scores = outcome.test ? outcome.test : outcome.validation;
  if (!scores || (scores->comparisons.empty() && scores->calibration.empty())) return "";
  Json json = {{"format", kSummaryFormat},
               {"split", outcome.test ? "test" : "validation"},
               {"steps", outcome.steps}};
  for (const PredictionSample& target : scores->comparisons) {
    json["targets"].push_back(
        {{"name", target.name}, {"actual", target.actual}, {"predicted", target.predicted}});
  }
  for (const RocCurve& curve : scores->roc) {
    json["roc"].push_back({{"name", curve.name},
                           {"false_positive_rate", curve.false_positive_rate},
                           {"true_positive_rate", curve.true_positive_rate}});
  }
  for (const CalibrationBin& bin : scores->calibration) {
    json["calibration"].push_back(
        {{"answers", bin.answers}, {"predicted", bin.predicted}, {"observed", bin.observed}});
  }
  return json_text(json, -1);
}

std::string answers_json(const TrainingSetup& setup, const TrainingOutcome& outcome) {
  const Dataset& data = setup.dataset;
  const Preprocessing preprocessing = read_preprocessing(data.preprocessing, data.store.string());
  const LanguageEncoder& language = preprocessing.language.value();
  const char* unseen = data.test.rows > 0 ? "test" : "validation";
  Json json = {{"format", kSummaryFormat},
               {"split", data.test.rows + data.validation.rows > 0 ? unseen : "training"},
               {"steps", outcome.steps}};
  const auto until_its_end = [&](const std::vector<int>& ids) {
    const auto end = std::ranges::find_if(ids, [&](int id) { return language.ends(id); });
    return language.decode({ids.begin(), end}) + (end == ids.end() ? "…" : "");
  };
  for (const auto& [prompt, expected, answer] : outcome.answers) {
    json["answers"].push_back({{"prompt", language.decode(prompt)},
                               {"expected", until_its_end(expected)},
                               {"answer", until_its_end(answer)}});
  }
  return json_text(json, -1);
}

std::string metrics_line(const MetricsRecord& measurement) {
  Json json = {
      {"step", measurement.step}, {"epoch", measurement.epoch}, {"split", measurement.split}};
  put_metrics(json, measurement.scores);
  put_if(json, "learning_rate", measurement.learning_rate);
  return json_text(json, -1);
}

}  // namespace gpurun
