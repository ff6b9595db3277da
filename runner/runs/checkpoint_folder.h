#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/checkpoint/training_state.h"
#include "trainer/core/notice.h"

namespace gpurun {

/// A checkpoint that is known to be whole.
struct SoundCheckpoint {
  std::string bytes;
  TrainingState state;
};

/// A run's `checkpoints/`, which holds a file per step. Only the run's holder may change it.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const std::filesystem::path& run) : folder_(run / "checkpoints") {}

  [[nodiscard]] std::filesystem::path path_of(std::int64_t step) const;
  /// By its name alone; 0 for none.
  [[nodiscard]] std::int64_t newest_step() const;

  /// The newest that is whole. A damaged one is renamed out of the way, and named in `warnings`.
  [[nodiscard]] std::optional<SoundCheckpoint> load(std::vector<Notice>& warnings) const;
  /// Only once the new one is safely on disk are those beyond the newest `keep` removed.
  void save(std::int64_t step, std::string_view bytes, std::int64_t keep) const;

 private:
  [[nodiscard]] std::map<std::int64_t, std::filesystem::path> by_step() const;

  std::filesystem::path folder_;
};

}  // namespace gpurun
