#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gpurun {

/// The paths of the files in and below `folder`, by name, with 2 before 10. Links are followed,
/// unless they lead back up. Hidden entries are passed over, and so is what operating systems and
/// archivers leave behind, such as `Thumbs.db` and `__MACOSX`.
///
/// They are strings because a million `path`s take five times the memory.
[[nodiscard]] std::vector<std::string> files_under(const std::filesystem::path& folder);

}  // namespace gpurun
