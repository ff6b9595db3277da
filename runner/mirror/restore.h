#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/job/run_folder.h"
#include "runner/mirror/copies.h"
#include "runner/mirror/manifest.h"

namespace gpurun {

/// A run or sweep as the manifests in a mirror describe it.
struct MirroredRun {
  struct Entry {
    MirrorCopy copy;
    Manifest manifest;
  };
  std::string name;
  std::vector<Entry> entries;  ///< The furthest first, with those of its trials.
  std::vector<Notice> damage;  ///< To the manifests that are not among them.

  /// The furthest of the run or sweep itself; null if there is none.
  [[nodiscard]] const Entry* own() const;
  /// Those of all its trials together, for a sweep.
  [[nodiscard]] std::int64_t steps() const;
  /// Writes just the files by which a folder is compared with a job.
  void write_records(const std::filesystem::path& folder) const;
};

/// Reads a mirror's runs, and fetches one of them.
class MirrorReader {
 public:
  /// `address` is that of NAME.
  MirrorReader(std::string address, MirrorStore::Check check);

  /// The newest first. Throws if the mirror does not answer.
  [[nodiscard]] std::vector<MirroredRun> runs();

  /// Fills an empty run folder from the furthest copies that prove whole, and names the others in
  /// `warnings`. False if none does. Throws if the reason for that may pass.
  [[nodiscard]] bool fetch(const MirroredRun& run, const FolderHandle& folder,
                           std::vector<Notice>& warnings);

 private:
  void fetch_part(const MirroredRun& run, const std::string& trial,
                  const std::filesystem::path& stage, std::vector<Notice>& warnings);
  [[nodiscard]] Notice describe_damage(const MirrorCopy& copy, const std::string& cause) const;

  std::string address_;
  MirrorStore::Check check_;
  std::unique_ptr<MirrorStore> store_;
};

}  // namespace gpurun
