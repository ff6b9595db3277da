#include "runner/runs/checkpoints/stored_checkpoint.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include <cstdlib>
#include "common/core/json.h"
#include "common/core/owned.h"
#include "common/core/pages.h"
#include "common/core/shares.h"
#include "runner/devices/system_file.h"
#include "runner/runs/checkpoints/checkpoint_index.h"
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

TrainingState state_in(std::string_view text, const fs::path& checkpoint) {
  std::optional<TrainingState> state = read_state(text);
  if (!state) refuse_data(checkpoint.string(), "its account of the run cannot be read", "");
  return std::move(*state);
}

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

/// Format 1 has only the rows of all workers, which their speeds divide, and no times.
RunTotals totals_of(const TrainingState& state) {
  std::vector<double> speeds;
  speeds.reserve(state.workers.size());
  for (const StoredWorker& worker : state.workers) speeds.push_back(worker.speed);
  RunTotals totals;
  for (std::int64_t rank = 0; const std::int64_t rows : divide_batch(state.progress.rows, speeds)) {
    totals.workers.push_back({.rank = rank, .device = state.workers[rank].device, .samples = rows});
    ++rank;
  }
  return totals;
}

}  // namespace

bool StoredCheckpoint::has_best_weights() const {
  return std::ranges::any_of(
      tensors, [](const auto& one) { return one.first.starts_with("best_weights/"); });
}

bool StoredCheckpoint::fits(const TrainingSetup& setup) const {
  const std::vector<SavedTensor> wanted =
      checkpoint_tensors(setup.network, setup.objective.rule, has_best_weights());
  const auto is_here = [&](const SavedTensor& tensor) {
    const auto parts = tensors.find(tensor.name);
    if (parts == tensors.end()) return false;
    std::int64_t count = 0;
    for (const auto& [first, part] : parts->second) {
      if (part.name == tensor.name) return part.entry().shape == tensor.parameter->shape;
      if (first != count) return false;
      count += std::ssize(part.entry().bytes) / bytes_of(DType::f32);
    }
    return count == tensor.parameter->count();
  };
  return wanted.size() == tensors.size() && std::ranges::all_of(wanted, is_here);
}

std::string StoredCheckpoint::fetch(const std::string& tensor, std::int64_t first,
                                    std::int64_t count) const {
  ensure(tensors.contains(tensor), "a worker asks for tensors of its model");
  constexpr std::int64_t kFloat = bytes_of(DType::f32);
  std::string floats;
  for (const auto& [start, part] : tensors.at(tensor)) {
    const std::span<const std::byte> all = part.entry().bytes;
    const std::int64_t begin = std::max<std::int64_t>(first - start, 0) * kFloat;
    const std::int64_t end = std::min((first + count - start) * kFloat, std::ssize(all));
    if (end <= begin) continue;
    const auto wanted = all.subspan(begin, end - begin);
    floats.append(reinterpret_cast<const char*>(wanted.data()), wanted.size());
    drop_pages(wanted);
  }
  ensure(std::ssize(floats) == count * kFloat, "a worker asks for values that there are");
  return floats;
}

StoredCheckpoint open_checkpoint(const fs::path& folder) {
  const CheckpointIndex index = read_index(existing(folder / kIndexFile));
  StoredCheckpoint checkpoint{
      .state = state_in(index.state, folder), .totals = index.totals, .wall_time = index.wall_time};
  std::map<std::string, std::shared_ptr<const SafetensorsFile>> by_name;
  for (const CheckpointIndex::Tensor& tensor : index.tensors) {
    auto& shard = by_name[tensor.shard];
    if (!shard) shard = open_shard(folder / fs::path(tensor.shard).filename());
    if (!holds(*shard, tensor)) {
      refuse_data(folder.string(),
                  fmt::format("its tensor {} does not match its checksum", tensor.name), "");
    }
    const std::size_t mark = std::min(tensor.name.rfind(kPartMark), tensor.name.size());
    const std::int64_t first =
        mark < tensor.name.size() ? std::strtoll(&tensor.name[mark + 1], nullptr, 10) : 0;
    checkpoint.tensors[tensor.name.substr(0, mark)][first] = {shard, tensor.name};
  }
  // All checkpoints of a run may share this file, so its damage must not cost their tensors.
  std::string lines = read_file_or_empty(folder / kHistoryFile).substr(0, index.history_bytes);
  checkpoint.history_is_whole = digest_of(lines) == index.history_checksum;
  if (checkpoint.history_is_whole) checkpoint.history = std::move(lines);
  return checkpoint;
}

/// One safetensors file, with the state and the history in its metadata. Its last tensor,
/// `checksum`, is XXH3-64 of all bytes before it.
StoredCheckpoint open_format1_checkpoint(const std::filesystem::path& file) {
  if (!matches_its_checksum(MappedFile(file, Fault::invalid_job).bytes())) {
    refuse_data(file.string(), "its content does not match its checksum", "");
  }
  const auto shard = std::make_shared<const SafetensorsFile>(file);
  const std::string text = shard->metadata().contains("state") ? shard->metadata().at("state") : "";
  const TrainingState state = state_in(text, file);
  StoredCheckpoint checkpoint{.state = state, .totals = totals_of(state)};
  for (const Json& line : Json::parse(text).value("history", Json::array())) {
    checkpoint.history += line.dump() + '\n';
  }
  for (const auto& [name, entry] : shard->entries()) {
    if (name != "checksum") checkpoint.tensors[name][0] = {shard, name};
  }
  return checkpoint;
}

}  // namespace gpurun
