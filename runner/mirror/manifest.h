#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "runner/mirror/store.h"

namespace gpurun {

/// Where a run's folder was, as far as that decides which command takes it up.
struct RunPlace {
  std::string absolute;
  std::string relative;   ///< To the current folder, which may be another on the next machine.
  bool numbered = false;  ///< It was one of runs/NAME/001, 002, ...

  [[nodiscard]] static RunPlace of(const std::filesystem::path& folder, bool numbered);
};

/// The `manifest.json` of a copy.
struct Manifest {
  RunPlace place;
  bool unchecked = false;  ///< As in `MirrorLink`.
  /// The text of `experiment.json` or `sweep.json`, by name, so that a search reads nothing else.
  std::map<std::string, std::string> records;
  FileSizes files;
  std::map<std::string, std::string> checksums;

  /// Enters a file of that folder.
  void add(const std::filesystem::path& folder, const std::string& file,
           const MirrorStore::Check& check);
  /// Throws an Error of `Fault::invalid_data`, unless the folder has all files as they are listed.
  void verify(const std::filesystem::path& folder, const MirrorStore::Check& check) const;
};

[[nodiscard]] std::string write_manifest(const Manifest& manifest);
/// Throws an Error of `Fault::invalid_data` if it is damaged or of a later format.
[[nodiscard]] Manifest read_manifest(std::string_view text);

/// A run folder's `mirror.json`, which ties it to its copies.
struct MirrorLink {
  std::string run;
  std::filesystem::path place;  ///< The folder in which the run last ran.
  /// It began while the mirror did not answer or seemed empty, as an unmounted one does, so an
  /// older run there may have come further.
  bool unchecked = false;
  bool complete = false;  ///< The run has ended, and the mirror has all of it.

  /// With a name of its own, which sorts after those of earlier runs.
  [[nodiscard]] static MirrorLink for_new_run(bool unchecked);
  /// Nothing if the folder has none that can be read.
  [[nodiscard]] static std::optional<MirrorLink> read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder) const;
};

inline constexpr const char* kMirrorLinkFile = "mirror.json";

}  // namespace gpurun
