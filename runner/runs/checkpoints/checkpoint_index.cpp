#include "runner/runs/checkpoints/checkpoint_index.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "runner/runs/digest.h"
#include "runner/runs/json_text.h"
#include "trainer/data/refuse.h"
#include "trainer/state/checkpoint_tensors.h"

namespace gpurun {
namespace {

constexpr int kIndexFormat = 2;
/// Its tensors are in parts.
constexpr int kShardedFormat = 3;
constexpr std::string_view kChecksumKey = R"(,"checksum":")";

/// Every format ends like this, so that damage is never mistaken for a later format.
std::string with_checksum(std::string_view start) {
  return fmt::format("{}{}{}\"}}\n", start, kChecksumKey, digest_of(start));
}

Json totals_json(const RunTotals& totals, const WallTime& wall) {
  const Timing& seconds = totals.seconds;
  Json json = {{"workers", Json::array()},
               {"timed_samples", totals.timed_samples},
               {"seconds",
                {{"total", wall.total},
                 {"startup", wall.startup},
                 {"loop", seconds.loop},
                 {"input", seconds.input},
                 {"compute", seconds.compute},
                 {"communication", seconds.communication},
                 {"evaluation", seconds.evaluation},
                 {"checkpoint", seconds.checkpoint}}}};
  for (const auto& [rank, device, name, samples] : totals.workers) {
    json["workers"].push_back(
        {{"rank", rank}, {"device", device}, {"name", name}, {"samples", samples}});
  }
  return json;
}

RunTotals totals_in(const Json& json) {
  const Json& seconds = json.at("seconds");
  RunTotals totals{
      .seconds = {seconds.at("loop"), seconds.at("input"), seconds.at("compute"),
                  seconds.at("communication"), seconds.at("evaluation"), seconds.at("checkpoint")},
      .timed_samples = json.at("timed_samples")};
  for (const Json& worker : json.at("workers")) {
    totals.workers.push_back(
        {worker.at("rank"), worker.at("device"), worker.at("name"), worker.at("samples")});
  }
  return totals;
}

CheckpointIndex index_in(const Json& json, const std::filesystem::path& file) {
  if (json.at("format") != kIndexFormat && json["format"] != kShardedFormat) {
    refuse_key(file.string(),
               fmt::format("it has format {}, and this gpurun reads formats up to {}",
                           json["format"].dump(), kShardedFormat),
               "use the newer gpurun that wrote it, or start anew with --fresh");
  }
  const Json& seconds = json.at("totals").at("seconds");
  CheckpointIndex index{.step = json.at("step"),
                        .experiment = read_training_record(json.at("experiment"), file),
                        .state = json.at("state").dump(),
                        .totals = totals_in(json.at("totals")),
                        .wall_time = {seconds.at("total"), seconds.at("startup")},
                        .history_bytes = json.at("history").at("bytes"),
                        .history_checksum = json.at("history").at("checksum")};
  for (const auto& [name, tensor] : json.at("tensors").items()) {
    index.tensors.push_back({name, tensor.at("shard"), tensor.at("checksum")});
  }
  return index;
}

}  // namespace

std::string sealed_json(const Json& json) {
  const std::string text = json_text(json, -1);
  return with_checksum(std::string_view(text).substr(0, text.rfind('}')));
}

bool is_sealed(std::string_view text) {
  return text == with_checksum(text.substr(0, text.rfind(kChecksumKey)));
}

std::string write_index(const CheckpointIndex& index) {
  const bool in_parts =
      !index.tensors.empty() && index.tensors.front().name.find(kPartMark) != std::string::npos;
  Json json = {{"format", in_parts ? kShardedFormat : kIndexFormat},
               {"step", index.step},
               {"experiment", training_record_json(index.experiment)},
               {"state", Json::parse(index.state)},
               {"totals", totals_json(index.totals, index.wall_time)},
               {"history", {{"bytes", index.history_bytes}, {"checksum", index.history_checksum}}},
               {"tensors", Json::object()}};
  for (const auto& [name, shard, checksum] : index.tensors) {
    json["tensors"][name] = {{"shard", shard}, {"checksum", checksum}};
  }
  return sealed_json(json);
}

CheckpointIndex read_index(const std::filesystem::path& file) {
  const MappedFile mapped(file, Fault::invalid_job);
  const std::string_view text = mapped.text();
  if (!is_sealed(text)) {
    refuse_data(file.string(), fmt::format("its {} does not match its checksum", kIndexFile), "");
  }
  try {
    return index_in(Json::parse(text), file);
  } catch (const Json::exception&) {
    refuse_data(file.string(), fmt::format("its {} cannot be read", kIndexFile), "");
  }
}

}  // namespace gpurun
