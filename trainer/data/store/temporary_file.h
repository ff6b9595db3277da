#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "common/core/descriptor.h"

namespace gpurun {

/// A new name for a file that this process has yet to finish.
[[nodiscard]] std::string temporary_name();
/// Removes the files of such names that killed processes have left behind.
void remove_abandoned_files(const std::filesystem::path& folder);

/// A file that is removed unless it is published. Where the file system allows, it has no name, so
/// that not even a killed process leaves it behind. Elsewhere it has a `temporary_name`, and a
/// lock.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::filesystem::path folder);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  /// Fails at once if the disk has not that much left.
  void require_room(std::int64_t bytes) const;
  void write_at(std::int64_t offset, std::span<const std::byte> bytes);
  /// On a network file system, where `publish` waits for the content, sends a part that is final.
  void start_writeback(std::int64_t offset, std::int64_t size);
  void read_at(std::int64_t offset, std::span<std::byte> bytes) const;
  /// Gives the file its name. It waits for the disk only where other hosts may read it: what a
  /// crash loses here fails its checksum, and is prepared again.
  void publish(const std::filesystem::path& name);

  /// By which this process can open it again.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path name_;  ///< Empty while it has none, and once it is published.
  Descriptor file_;
};

}  // namespace gpurun
