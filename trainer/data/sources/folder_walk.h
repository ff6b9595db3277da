#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// Whether an entry of a folder is hidden, or what an operating system or archiver leaves behind,
/// such as `Thumbs.db` and `__MACOSX`.
[[nodiscard]] bool is_junk(std::string_view name);

/// The paths of the files in and below `folder` that are no junk, by name, with 2 before 10.
/// Links are followed, unless they lead back up.
///
/// They are strings because a million `path`s take five times the memory.
[[nodiscard]] std::vector<std::string> files_under(const std::filesystem::path& folder);

}  // namespace gpurun
