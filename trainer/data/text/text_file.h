#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace gpurun {

/// The text of a file that is one example, as UTF-8 and without the space around it. The encoding
/// is detected unless it is given. A file that is no text is an error.
[[nodiscard]] std::string read_text_file(const std::filesystem::path& path,
                                         const std::optional<std::string>& encoding = {});

}  // namespace gpurun
