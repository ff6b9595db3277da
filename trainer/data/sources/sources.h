#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "trainer/data/split.h"

namespace gpurun {

/// What a job's files are, which decides their reader.
enum class SourceKind { tables, arrays, image_folders, text_folders, language };

/// The files of one split that hold one example each.
struct ExampleFiles {
  std::vector<std::string> paths;
  /// The class folders that they are in, and each file's index among those. Empty for the files
  /// that a table lists.
  std::vector<std::filesystem::path> folders;
  std::vector<std::int32_t> folder_of;
};

/// The files that a job reads, with folders and globs expanded.
struct Sources {
  std::array<SourceSpec, kSplits.size()> by_split;  ///< `files` are files, or the class folders.
  std::vector<Notice> notices;
  SourceKind kind = SourceKind::tables;
  std::array<ExampleFiles, kSplits.size()> examples;
  /// The column of the tables that holds the paths of images, if `find_listed_images` finds one.
  std::string image_column;

  [[nodiscard]] const SourceSpec& operator[](Split split) const {
    return by_split[static_cast<std::size_t>(split)];
  }
};

/// Whether the job trains a language model. Its sources are then of `SourceKind::language`.
[[nodiscard]] bool is_language_job(const DataRequest& request);

/// Every file in `by_split` exists, and all splits are of one kind.
[[nodiscard]] Sources find_sources(const DataRequest& request);

}  // namespace gpurun
