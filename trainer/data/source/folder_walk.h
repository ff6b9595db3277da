#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// Whether an entry of a folder is hidden, or what an operating system or archiver leaves behind,
/// such as `Thumbs.db` and `__MACOSX`.
[[nodiscard]] bool is_litter(std::string_view name);
/// Whether the name ends in .csv or the like, packed or not.
[[nodiscard]] bool named_as_table(const std::filesystem::path& path);

/// The paths of the files in and below `folder` that are no litter, by name, with 2 before 10.
/// Links are followed, unless they lead back up.
///
/// They are strings because a million `path`s take five times the memory.
[[nodiscard]] std::vector<std::string> files_under(const std::filesystem::path& folder);

}  // namespace gpurun
