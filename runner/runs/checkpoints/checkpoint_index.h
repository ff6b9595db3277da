#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runner/runs/checkpoints/run_totals.h"
#include "runner/runs/run_record.h"

namespace gpurun {

inline constexpr const char* kIndexFile = "index.json";
inline constexpr const char* kHistoryFile = "history.jsonl";

/// The `index.json` of a checkpoint of format 2 or 3, which is written last.
struct CheckpointIndex {
  struct Tensor {
    std::string name;
    std::string shard;  ///< A safetensors file in the same folder.
    std::string checksum;
  };

  std::int64_t step = 0;
  RunRecord experiment;
  std::string state;  ///< `write_state`
  RunTotals totals;
  WallTime wall_time;
  /// So much of the history's file is this checkpoint's. Later ones share the file and add to it.
  std::int64_t history_bytes = 0;
  std::string history_checksum;
  std::vector<Tensor> tensors;
};

/// An object's text, which ends in a `checksum` of all before that.
[[nodiscard]] std::string sealed_json(const Json& json);
[[nodiscard]] bool is_sealed(std::string_view text);

/// It is sealed.
[[nodiscard]] std::string write_index(const CheckpointIndex& index);
/// Throws an Error of `Fault::invalid_data` for a damaged file, and of `Fault::invalid_job` for one
/// that cannot be opened or has a later format.
[[nodiscard]] CheckpointIndex read_index(const std::filesystem::path& file);

}  // namespace gpurun
