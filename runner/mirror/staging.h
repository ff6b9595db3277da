#pragma once

#include <filesystem>
#include <optional>

#include "runner/job/run_folder.h"
#include "runner/mirror/copies.h"
#include "runner/mirror/manifest.h"

// What a run's folder has to offer to a mirror, and how it is held still while it is uploaded.
namespace gpurun {

/// A hidden folder within a run's, which is removed with all that it holds. After a kill,
/// `clear_leftovers` does that.
class StagingFolder {
 public:
  explicit StagingFolder(FolderHandle run);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  [[nodiscard]] std::filesystem::path path() const { return run_.path() / name_; }

 private:
  FolderHandle run_;
  std::filesystem::path name_;
};

// The kind, step and tag of the copy that could now be made of a folder.

[[nodiscard]] std::optional<MirrorCopy> checkpoint_in(const std::filesystem::path& folder);
/// Nothing while its summary says that it runs.
[[nodiscard]] std::optional<MirrorCopy> results_in(const std::filesystem::path& folder);
[[nodiscard]] std::optional<MirrorCopy> sweep_in(const std::filesystem::path& folder);

struct StagingRules {
  bool has_ended = false;
  bool with_logs = false;
};

/// Puts the files of such a copy into `stage`, where the run can neither change nor prune them, and
/// enters them in the manifest. False if the run has removed the checkpoint before that.
[[nodiscard]] bool stage_copy(const MirrorCopy& copy, const std::filesystem::path& folder,
                              const std::filesystem::path& stage, StagingRules rules,
                              Manifest& manifest, const MirrorStore::Check& check);

}  // namespace gpurun
