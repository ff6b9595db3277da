#pragma once

#include <filesystem>
#include <system_error>

// What is at a path, after any links. One that cannot be looked at counts as nothing.
namespace gpurun {

[[nodiscard]] inline bool path_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

[[nodiscard]] inline bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace gpurun
