#include "common/core/folders.h"

#include <cerrno>

namespace gpurun {

std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                               std::error_code& error) {
  std::vector<std::filesystem::path> entries;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  return list_folder(folder, ignored);
}

void make_folders(const std::filesystem::path& folder, std::string_view action, Fault fault) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  if (error) throw_errno(folder.string(), action, fault);
}

}  // namespace gpurun
