#include "runner/report/summary.h"

#include <array>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/text/error_text.h"
#include "runner/report/speed_verdict.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr int kSummaryFormat = 1;

void put_if(Json& json, const char* key, const std::optional<double>& value) {
  if (value) json[key] = *value;
}

Json gpu_json(const PlannedWorker& worker, const GpuRecords& records) {
  if (!worker.gpu || !worker.role.gpu) return nullptr;
  const Gpu& gpu = *worker.gpu;
  const GpuRole& role = *worker.role.gpu;
  const auto path = [](const std::string& library) {
    return library.empty() ? Json() : Json(library);
  };
  const auto found = records.find(gpu.uuid);
  const GpuRecord record = found != records.end() ? found->second : GpuRecord{};
  return {{"index", gpu.index},
          {"total_bytes", gpu.total_bytes},
          {"free_bytes", gpu.free_bytes},
          {"data", role.resident ? "resident" : "streamed"},
          {"workspace_bytes", role.workspace_bytes},
          {"libraries",
           {{"cublas", path(role.cublas)}, {"cudnn", path(role.cudnn)}, {"nccl", path(role.nccl)}}},
          {"use", or_null(record.mean_use())},
          {"used_bytes", or_null(record.most_used_bytes())},
          {"temperature", or_null(record.most_heat())},
          {"throttles", record.throttles()}};
}

Json workers_json(const Plan& plan, const RunState& state) {
  const RunTotals totals = state.totals(plan);
  Json list = Json::array();
  for (std::size_t rank = 0; rank < plan.workers.size(); ++rank) {
    const PlannedWorker& worker = plan.workers[rank];
    const bool ended = rank < state.outcomes.size();
    const bool started = rank < state.pids.size() && state.pids[rank];
    list.push_back(
        {{"rank", rank},
         {"host", worker.host},
         {"pid", started ? Json(*state.pids[rank]) : Json()},
         {"device", worker.device},
         {"name", worker.name},
         {"uuid", worker.gpu ? Json(worker.gpu->uuid) : Json()},
         {"threads", worker.role.threads},
         {"share", worker.share},
         {"micro_batch", ended ? state.outcomes[rank].micro_batch : worker.role.micro_batch},
         {"samples", ended ? totals.samples_of(plan, rank) : 0},
         {"planned_bytes", worker.planned_bytes},
         {"peak_bytes", ended ? state.outcomes[rank].peak_bytes : 0},
         {"gpu", gpu_json(worker, state.gpus)}});
  }
  return list;
}

/// The keys that a plan and a summary have in common.
void put_plan(Json& json, const Dataset& data, const Plan& plan, const RunState& state) {
  json["communicator"] = plan.communicator();
  json["precision"] = name_of(plan.precision);
  json["workers"] = workers_json(plan, state);
  json["fallbacks"] = notices_json(plan.fallbacks, state.fallbacks);
  json["warnings"] = notices_json(plan.warnings, state.warnings);
  json["notices"] = notices_json(plan.notices);
  json["data"] = {{"train_rows", data.train.rows},
                  {"validation_rows", data.validation.rows},
                  {"test_rows", data.test.rows},
                  {"classes", data.target.classes}};
}

void put_metrics(Json& json, const Scores& scores) {
  json["rows"] = scores.rows;
  json["loss"] = scores.loss;
  put_if(json, "accuracy", scores.accuracy);
  put_if(json, "macro_f1", scores.macro_f1);
  put_if(json, "rmse", scores.rmse);
  put_if(json, "mae", scores.mae);
  put_if(json, "r2", scores.r2);
}

void put_classes(Json& json, const Scores& scores) {
  if (scores.per_class.empty()) return;
  for (const ClassScore& score : scores.per_class) {
    json["per_class"][score.name] = {{"rows", score.rows},
                                     {"precision", score.precision},
                                     {"recall", score.recall},
                                     {"f1", score.f1}};
  }
  json["confusion"] = scores.confusion;
}

void put_results(Json& json, const Plan& plan, const RunState& state) {
  const Outcome& outcome = state.outcomes.front();
  json["steps"] = outcome.steps;
  json["epochs"] = outcome.epochs;
  json["kept_epoch"] = outcome.kept_epoch;
  const Verdict verdict = judge_speed(plan, state.outcomes, state.command.startup);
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
  if (outcome.validation) {
    put_metrics(json["validation"], *outcome.validation);
    put_classes(json["validation"], *outcome.validation);
  }
  if (outcome.test) {
    put_metrics(json["test"], *outcome.test);
    put_classes(json["test"], *outcome.test);
  }
}

}  // namespace

std::string summary_json(const TrainingSetup& setup, const Plan& plan, const RunState& state) {
  constexpr std::array kStatuses = {"running", "finished", "stopped", "failed"};
  Json json = {{"format", kSummaryFormat},
               {"status", kStatuses.at(static_cast<std::size_t>(state.status))}};
  if (state.error) json["error"] = notice_json(notice_of(*state.error));
  json["steps"] = state.progress.step;
  json["epochs"] = state.progress.epoch;
  json["restarts"] = state.restarts;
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
  const Timing& timing = totals.seconds;
  json["seconds"] = {{"total", state.wall_time().total},
                     {"startup", state.wall_time().startup},
                     {"input", timing.input},
                     {"compute", timing.compute},
                     {"communication", timing.communication},
                     {"evaluation", timing.evaluation},
                     {"checkpoint", timing.checkpoint}};
  if (!state.outcomes.empty()) put_results(json, plan, state);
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
  put_metrics(json, scores);
  put_classes(json, scores);
  return json_text(json);
}

std::string sample_json(const Outcome& outcome) {
  const std::optional<Scores>& scores = outcome.test ? outcome.test : outcome.validation;
  if (!scores || scores->comparisons.empty()) return "";
  Json json = {{"format", kSummaryFormat},
               {"split", outcome.test ? "test" : "validation"},
               {"steps", outcome.steps}};
  for (const Comparison& target : scores->comparisons) {
    json["targets"].push_back(
        {{"name", target.name}, {"actual", target.actual}, {"predicted", target.predicted}});
  }
  return json_text(json, -1);
}

std::string metrics_line(const Measurement& measurement) {
  Json json = {
      {"step", measurement.step}, {"epoch", measurement.epoch}, {"split", measurement.split}};
  put_metrics(json, measurement.scores);
  put_if(json, "learning_rate", measurement.learning_rate);
  return json_text(json, -1);
}

}  // namespace gpurun
