// Checkpoints of format 1: one safetensors file, with the state and the history in its metadata.
// Its last tensor, `checksum`, is XXH3-64 of all bytes before it.

#include <xxhash.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/owned.h"
#include "common/core/pages.h"
#include "common/core/shares.h"
#include "runner/runs/stored_checkpoint.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

bool matches_its_checksum(std::span<const std::byte> bytes) {
  XXH64_hash_t stored = 0;
  if (bytes.size() <= sizeof stored) return false;
  std::memcpy(&stored, bytes.last(sizeof stored).data(), sizeof stored);
  const Owned<XXH3_state_t*, XXH3_freeState> hash(XXH3_createState());
  XXH3_64bits_reset(hash.get());
  read_through(bytes.first(bytes.size() - sizeof stored), [&](std::span<const std::byte> part) {
    XXH3_64bits_update(hash.get(), part.data(), part.size());
  });
  return XXH3_64bits_digest(hash.get()) == stored;
}

/// The format has only the rows of all workers, which their speeds divide, and no times.
RunTotals totals_of(const TrainingState& state) {
  std::vector<double> speeds;
  speeds.reserve(state.workers.size());
  for (const WorkerSketch& worker : state.workers) speeds.push_back(worker.speed);
  RunTotals totals;
  for (std::int64_t rank = 0; const std::int64_t rows : divide_batch(state.progress.rows, speeds)) {
    totals.workers.push_back({.rank = rank, .device = state.workers[rank].device, .samples = rows});
    ++rank;
  }
  return totals;
}

}  // namespace

StoredCheckpoint open_first_checkpoint(const std::filesystem::path& file) {
  if (!matches_its_checksum(MappedFile(file, Fault::invalid_job).bytes())) {
    refuse_data(file.string(), "its content does not match its checksum", "");
  }
  const auto shard = std::make_shared<const SafetensorsFile>(file);
  const std::string text = shard->metadata().contains("state") ? shard->metadata().at("state") : "";
  const std::optional<TrainingState> state = read_state(text);
  if (!state) refuse_data(file.string(), "its account of the run cannot be read", "");
  StoredCheckpoint checkpoint{.state = *state, .totals = totals_of(*state)};
  for (const Json& line : Json::parse(text).value("history", Json::array())) {
    checkpoint.history += line.dump() + '\n';
  }
  for (const auto& [name, entry] : shard->entries()) {
    if (name != "checksum") checkpoint.shards[name] = shard;
  }
  return checkpoint;
}

}  // namespace gpurun
