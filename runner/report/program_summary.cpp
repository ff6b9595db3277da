#include "runner/report/program_summary.h"

#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/text/error_text.h"
#include "runner/job/command_secrets.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr int kProgramSummaryFormat = 1;

Json gpu_json(const std::string& host, const Gpu& gpu, const ProgramGpus& gpus) {
  const auto found = gpus.find(gpu.uuid);
  const ProgramGpu seen = found != gpus.end() ? found->second : ProgramGpu{};
  const GpuRecord& record = seen.record();
  return {{"host", host},
          {"index", gpu.index},
          {"name", gpu.name},
          {"uuid", gpu.uuid},
          {"total_bytes", gpu.total_bytes},
          {"free_bytes", gpu.free_bytes},
          {"touched", or_null(seen.touched())},
          {"use", or_null(record.mean_use())},
          {"program_bytes", or_null(seen.own_bytes())},
          {"used_bytes", or_null(record.most_used_bytes())},
          {"temperature", or_null(record.most_heat())},
          {"throttles", record.throttles()}};
}

Json workers_json(const CheckedPlan& plan, const ProgramState& state) {
  Json list = Json::array();
  for (const PlannedWorker& worker : plan.workers) {
    const int rank = state.seat.first_rank + static_cast<int>(list.size());
    const auto found = state.workers.find(rank);
    const auto seen = found != state.workers.end() ? found->second : ProgramState::Worker{};
    list.push_back({{"rank", rank},
                    {"host", worker.host},
                    {"pid", or_null(seen.pid)},
                    {"device", worker.device},
                    {"name", worker.name},
                    {"uuid", worker.gpu ? Json(worker.gpu->uuid) : Json()},
                    {"threads", worker.role.threads},
                    {"exit_code", or_null(seen.exit_code)},
                    {"gpu", worker.gpu ? gpu_json(worker.host, *worker.gpu, state.gpus) : Json()}});
  }
  return list;
}

/// The keys that a plan and a summary have in common.
void put_plan(Json& json, const Job& job, const CheckedPlan& plan, const ProgramState& state) {
  json["command"] = masked_words(job.command.words);
  json["program"] = plan.programs.front();
  json["workdir"] = job.command.workdir.string();
  json["communicator"] = "none";
  json["workers"] = workers_json(plan, state);
  json["gpus"] = Json::array();
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    for (const Gpu& gpu : plan.devices[i].gpus) {
      json["gpus"].push_back(gpu_json(plan.hosts[i].name, gpu, state.gpus));
    }
  }
  json["fallbacks"] = notices_json(plan.fallbacks);
  json["warnings"] = notices_json(plan.warnings, state.warnings);
  json["notices"] = notices_json(plan.notices);
}

void put_ending(Json& json, const ProgramResult& ending) {
  json["status"] = ending.signal != 0 ? "stopped" : ending.failure ? "failed" : "finished";
  json["exit_code"] = ending.exit_code();
  if (ending.signal != 0 || !ending.failure) return;
  const ProgramFailure& failure = *ending.failure;
  const Diagnosis& diagnosis = failure.diagnosis;
  json["error"] = {{"cause", failure.kind},
                   {"message", with_place(diagnosis)},
                   {"remedy", diagnosis.remedy},
                   {"rank", or_null(failure.rank)},
                   {"exit_code", failure.code}};
}

}  // namespace

std::string program_summary_json(const Job& job, const CheckedPlan& plan,
                                 const ProgramState& state) {
  Json json = {{"format", kProgramSummaryFormat}, {"status", "running"}};
  if (state.ending) put_ending(json, *state.ending);
  // gpurun cannot see a program's steps, but whoever reads summaries may rely on the keys.
  json["steps"] = 0;
  json["epochs"] = 0;
  json["restarts"] = state.restarts;
  put_plan(json, job, plan, state);
  json["snapshot"] = job.command.snapshot.empty() ? Json() : Json(job.command.snapshot.string());
  json["git"] =
      state.git ? Json{{"commit", state.git->commit}, {"dirty", state.git->dirty}} : Json();
  json["seconds"] = {{"total", state.total_seconds}, {"startup", state.startup_seconds}};
  return json_text(json);
}

std::string program_plan_json(const Job& job, const CheckedPlan& plan) {
  Json json = {{"format", kProgramSummaryFormat}};
  put_plan(json, job, plan, {});
  return json_text(json);
}

}  // namespace gpurun
