#include "runner/report/gpu_board.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/job/run_folder.h"
#include "runner/lease/queue.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMicrosecondsPerSecond = 1'000'000;

std::string folder_of_claimant(const Claim& claim) {
  if (!claim.is_in_sight()) return "";
  return display_path(RunFolder::held_by(static_cast<pid_t>(claim.pid))).string();
}

double seconds_since(const Claim& claim) {
  return static_cast<double>(std::max<std::int64_t>(microseconds_now() - claim.since, 0)) /
         kMicrosecondsPerSecond;
}

/// Another user may have made up the claim, with any time.
std::time_t start_of(const Claim& claim) {
  return std::min(claim.since, microseconds_now()) / kMicrosecondsPerSecond;
}

std::string describe_since(const Claim& claim) {
  return fmt::format("{:%a %H:%M} ({})", fmt::localtime(start_of(claim)),
                     format_seconds(seconds_since(claim)));
}

Json claim_json(const Claim& claim) {
  const std::string folder = folder_of_claimant(claim);
  return {{"user", user_of(claim)},
          {"pid", claim.is_in_sight() ? Json(claim.pid) : Json()},
          {"since", fmt::format("{:%FT%TZ}", fmt::gmtime(start_of(claim)))},
          {"seconds", seconds_since(claim)},
          {"runs_per_gpu", claim.runs_per_gpu},
          {"folder", folder.empty() ? Json() : Json(folder)}};
}

std::string describe_waiters(const std::vector<GpuBoard::Waiter>& waiters) {
  if (waiters.empty()) return "No run waits.\n";
  std::vector<std::vector<std::string>> rows = {{"waiting", "since", "needs", "of GPUs", "run"}};
  for (const auto& [claim, gpus] : waiters) {
    rows.push_back({describe_claimant(claim), describe_since(claim), std::to_string(claim.gpus),
                    joined(gpus, ", ", [](int index) { return std::to_string(index); }),
                    folder_of_claimant(claim)});
  }
  return '\n' + format_table(rows, "llrll");
}

}  // namespace

GpuBoard make_gpu_board(const GpuSurvey& survey, const std::vector<GpuSample>& samples,
                        const std::vector<Claim>& claims, const std::string& scope) {
  GpuBoard board{.why_no_gpus = joined(survey.obstacles, "; ", &Notice::message)};
  for (const Gpu& gpu : survey.gpus) {
    const auto sample = std::ranges::find(samples, gpu.uuid, &GpuSample::uuid);
    board.rows.push_back(
        {gpu, sample != samples.end() ? *sample : GpuSample{.used_bytes = gpu.used_bytes}});
  }
  for (const Claim& claim : claims) {
    const auto row = std::ranges::find(board.rows, claim.gpu, [&](const GpuBoard::Row& one) {
      return lease_key(one.gpu.uuid, {.scope = scope}, {});
    });
    if (row == board.rows.end()) continue;
    if (claim.has_seat()) {
      row->holders.push_back(claim);
      continue;
    }
    if (board.waiters.empty() || board.waiters.back().claim.run != claim.run) {
      board.waiters.push_back({claim});
    }
    std::vector<int>& gpus = board.waiters.back().gpus;
    gpus.insert(std::ranges::upper_bound(gpus, row->gpu.index), row->gpu.index);
  }
  return board;
}

std::string describe_gpu_board(const GpuBoard& board) {
  if (board.rows.empty()) return escape("There are no GPUs here: " + board.why_no_gpus) + ".\n";
  std::vector<std::vector<std::string>> rows = {
      {"GPU", "name", "use", "memory", "held by", "since", "run"}};
  std::string strangers;
  for (const auto& [gpu, sample, holders] : board.rows) {
    rows.push_back(
        {std::to_string(gpu.index), gpu.name, sample.use ? fmt::format("{}%", *sample.use) : "-",
         fmt::format("{} of {}", sample.used_bytes ? format_bytes(*sample.used_bytes) : "-",
                     format_bytes(gpu.total_bytes)),
         "no run", "", ""});
    for (const Claim& holder : holders) {
      if (&holder != &holders.front()) rows.emplace_back(rows.front().size());
      rows.back()[4] = describe_claimant(holder);
      rows.back()[5] = describe_since(holder);
      rows.back()[6] = folder_of_claimant(holder);
    }
    if (holders.empty() && !gpu.holders.empty()) {
      strangers += escape(fmt::format("On GPU {}, {}.", gpu.index, gpu.holders)) + '\n';
    }
  }
  return format_table(rows, "rlrrlll") + strangers + describe_waiters(board.waiters);
}

std::string gpu_board_json(const GpuBoard& board) {
  Json json = {{"format", 1}, {"gpus", Json::array()}, {"waiting", Json::array()}};
  for (const auto& [gpu, sample, holders] : board.rows) {
    Json entry = {{"index", gpu.index},
                  {"uuid", gpu.uuid},
                  {"name", gpu.name},
                  {"use", or_null(sample.use)},
                  {"used_bytes", or_null(sample.used_bytes)},
                  {"total_bytes", gpu.total_bytes},
                  {"processes", gpu.holders},
                  {"holders", Json::array()}};
    for (const Claim& holder : holders) entry["holders"].push_back(claim_json(holder));
    json["gpus"].push_back(entry);
  }
  for (const auto& [claim, gpus] : board.waiters) {
    Json entry = claim_json(claim);
    entry.update({{"needs", claim.gpus}, {"gpus", gpus}});
    json["waiting"].push_back(entry);
  }
  return json_text(json);
}

}  // namespace gpurun
