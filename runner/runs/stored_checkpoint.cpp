#include "runner/runs/stored_checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/pages.h"
#include "runner/runs/checkpoint_index.h"
#include "runner/runs/digest.h"
#include "runner/runs/json_view.h"
#include "trainer/data/refuse.h"
#include "trainer/state/checkpoint_tensors.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

fs::path existing(const fs::path& file) {
  std::error_code error;
  if (!fs::exists(file, error) && !error) {
    refuse_data(file.string(), fmt::format("its {} is missing", file.filename().string()), "");
  }
  return file;
}

std::shared_ptr<const SafetensorsFile> open_shard(const fs::path& file) {
  static_cast<void>(MappedFile(existing(file), Fault::invalid_job));
  return std::make_shared<const SafetensorsFile>(file);
}

bool holds(const SafetensorsFile& shard, const CheckpointIndex::Tensor& tensor) {
  const auto entry = shard.entries().find(tensor.name);
  if (entry == shard.entries().end() || entry->second.dtype != "F32") return false;
  double bytes = sizeof(float);
  for (const std::int64_t axis : entry->second.shape) bytes *= static_cast<double>(axis);
  if (bytes != static_cast<double>(entry->second.bytes.size())) return false;
  Hash hash;
  read_through(entry->second.bytes, [&](std::span<const std::byte> part) { hash.add_bytes(part); });
  return hash.digest() == tensor.checksum;
}

/// All checkpoints of a run may share this file, so its damage must not cost their tensors.
void load_history(const fs::path& file, const CheckpointIndex& index,
                  StoredCheckpoint& checkpoint) {
  std::string lines = read_text(file).substr(0, index.history_bytes);
  checkpoint.history_is_whole = digest_of(lines) == index.history_checksum;
  if (checkpoint.history_is_whole) checkpoint.history = std::move(lines);
}

}  // namespace

bool StoredCheckpoint::has_best_weights() const {
  return std::ranges::any_of(
      shards, [](const auto& one) { return one.first.starts_with("best_weights/"); });
}

bool StoredCheckpoint::fits(const TrainingSetup& setup) const {
  const std::vector<SavedTensor> wanted = checkpoint_tensors(setup.network, setup.objective.rule, has_best_weights());
  const auto is_here = [&](const SavedTensor& tensor) {
    const auto shard = shards.find(tensor.name);
    return shard != shards.end() &&
           shard->second->entries().at(tensor.name).shape == tensor.parameter->shape;
  };
  return wanted.size() == shards.size() && std::ranges::all_of(wanted, is_here);
}

std::string StoredCheckpoint::fetch(const std::string& tensor, std::int64_t first,
                                    std::int64_t count) const {
  ensure(shards.contains(tensor), "a worker asks for tensors of its model");
  const std::span<const std::byte> all = shards.at(tensor)->entries().at(tensor).bytes;
  ensure(first >= 0 && count >= 0 && (first + count) * sizeof(float) <= all.size(),
         "a worker asks for values that there are");
  const auto part = all.subspan(first * sizeof(float), count * sizeof(float));
  std::string floats(reinterpret_cast<const char*>(part.data()), part.size());
  drop_pages(part);
  return floats;
}

StoredCheckpoint open_checkpoint(const fs::path& folder) {
  const CheckpointIndex index = read_index(existing(folder / kIndexFile));
  std::optional<TrainingState> state = read_state(index.state);
  if (!state) refuse_data(folder.string(), "its account of the run cannot be read", "");
  StoredCheckpoint checkpoint{
      .state = std::move(*state), .totals = index.totals, .wall_time = index.wall_time};
  std::map<std::string, std::shared_ptr<const SafetensorsFile>> by_name;
  for (const CheckpointIndex::Tensor& tensor : index.tensors) {
    auto& shard = by_name[tensor.shard];
    if (!shard) shard = open_shard(folder / fs::path(tensor.shard).filename());
    if (!holds(*shard, tensor)) {
      refuse_data(folder.string(),
                  fmt::format("its tensor {} does not match its checksum", tensor.name), "");
    }
    checkpoint.shards[tensor.name] = shard;
  }
  load_history(folder / kHistoryFile, index, checkpoint);
  return checkpoint;
}

}  // namespace gpurun
