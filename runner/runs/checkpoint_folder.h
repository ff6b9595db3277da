#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/runs/stored_checkpoint.h"

namespace gpurun {

/// A run's `checkpoints/`, which holds one for each step. Only the run's holder may change it.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path run);

  [[nodiscard]] const std::filesystem::path& path() const { return folder_; }
  /// Where that step's checkpoint is, or would be.
  [[nodiscard]] std::filesystem::path path_of(std::int64_t step) const;
  /// Of those that say that they are of this run's experiment, whole or not; 0 for none.
  [[nodiscard]] std::int64_t newest_step() const;

  /// The newest that is whole and of this run's experiment. Each newer one is renamed out of the
  /// way, and named in `warnings`.
  [[nodiscard]] std::optional<StoredCheckpoint> load(const TrainingSetup& setup,
                                                     std::vector<Notice>& warnings) const;
  /// Gives a finished draft its name, and only then removes those beyond the newest `keep`.
  void commit(const std::filesystem::path& draft, std::int64_t step, std::int64_t keep) const;

 private:
  struct Entry {
    std::int64_t step;
    std::filesystem::path path;

    [[nodiscard]] bool has_first_format() const { return path.has_extension(); }
  };

  [[nodiscard]] std::vector<Entry> newest_first() const;
  /// Empty if it may be this run's.
  [[nodiscard]] std::string why_foreign(const Entry& entry) const;
  [[nodiscard]] std::string why_foreign(const Entry& entry, const StoredCheckpoint& checkpoint,
                                        const TrainingSetup& setup) const;

  std::filesystem::path run_;
  std::filesystem::path folder_;
};

}  // namespace gpurun
