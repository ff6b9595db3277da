#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>
#include <vector>

#include "common/core/error.h"

namespace gpurun {

/// In no order. After an error they are only those that came before it.
[[nodiscard]] std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                                             std::error_code& error);
/// For a folder that may be absent or unreadable, and then has no entries.
[[nodiscard]] std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

/// Creates the folder and those above it. An error is as that of `throw_errno`.
void make_folders(const std::filesystem::path& folder, std::string_view action = "create it",
                  Fault fault = Fault::system);

}  // namespace gpurun
