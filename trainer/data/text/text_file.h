#pragma once

#include <filesystem>
#include <string>

#include "trainer/data/source/text_stream.h"

namespace gpurun {

/// The text of a file that is one example, as UTF-8 and without the space around it. The encoding
/// is detected unless it is stated. A file that is no text is an error.
[[nodiscard]] std::string read_text_file(const std::filesystem::path& path,
                                         const TextEncoding& encoding = {});

}  // namespace gpurun
