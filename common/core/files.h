#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "common/core/error.h"

namespace gpurun {

/// Writes all of `bytes` to a blocking descriptor. `where` names it in an error.
void write_all(int descriptor, std::string_view bytes, std::string_view where);

/// Who may read a file: all whom the umask lets, or only its owner.
enum class Readers { all, owner };

/// Replaces `path` so that a reader, or a crash, sees the old content or the new and never a mix.
void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      Readers readers = Readers::all);

/// Whether the file is one that `write_atomically` was killed in the middle of.
[[nodiscard]] bool is_draft(const std::filesystem::path& path);
/// Removes those from a folder that nobody is writing to.
void remove_drafts(const std::filesystem::path& folder);

/// A regular file mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  MappedFile() = default;
  /// `fault` is the kind of the error if the file cannot be read.
  MappedFile(const std::filesystem::path& path, Fault fault);

  [[nodiscard]] std::span<const std::byte> bytes() const { return {start_.get(), size_}; }
  [[nodiscard]] std::string_view text() const;

 private:
  std::shared_ptr<const std::byte> start_;
  std::size_t size_ = 0;
};

}  // namespace gpurun
