#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

// Spark, Hive and pandas keep some columns only in the names of folders, as in "year=2024".
namespace gpurun {

struct Partition {
  std::string key;
  std::string value;  ///< Empty for a gap.
};

/// Whether the entry is a folder with such a name.
[[nodiscard]] bool is_partition(const std::filesystem::path& entry);
/// Whether such folders in this one lead to Parquet or JSON.
[[nodiscard]] bool holds_partitions(const std::filesystem::path& folder);
/// Those of the folders just above a file, the outermost first.
[[nodiscard]] std::vector<Partition> partitions_of(const std::filesystem::path& file);
/// The keys that have several values among the files. Any other may be a folder's name by chance,
/// and has nothing to teach.
[[nodiscard]] std::vector<std::string> varying_partitions(
    std::span<const std::filesystem::path> files);

}  // namespace gpurun
