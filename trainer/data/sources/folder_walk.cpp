#include "trainer/data/sources/folder_walk.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/core/error.h"
#include "common/core/owned.h"

namespace gpurun {
namespace {

using Identity = std::pair<dev_t, ino_t>;

struct Entry {
  std::string name;
  bool folder = false;
};

/// A link to nothing counts as a file, so that its reader names it.
std::vector<Entry> read_entries(DIR* listing, const std::string& folder) {
  std::vector<Entry> entries;
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(listing);
    if (entry == nullptr) break;
    if (is_junk(entry->d_name)) continue;
    bool is_folder = entry->d_type == DT_DIR;
    struct stat status {};
    if (!is_folder && entry->d_type != DT_REG &&
        ::fstatat(::dirfd(listing), entry->d_name, &status, 0) == 0) {
      is_folder = S_ISDIR(status.st_mode);
      if (!is_folder && !S_ISREG(status.st_mode)) continue;
    }
    entries.push_back({entry->d_name, is_folder});
  }
  if (errno != 0) throw_errno(folder, "list it", Fault::invalid_data);
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return ::strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  return entries;
}

void walk(const std::string& folder, std::vector<Identity>& above,
          std::vector<std::string>& files) {
  Owned<DIR*, closedir> listing(::opendir(folder.c_str()));
  struct stat status {};
  if (!listing || ::fstat(::dirfd(listing.get()), &status) != 0) {
    throw_errno(folder, "list it", Fault::invalid_data);
  }
  const Identity identity{status.st_dev, status.st_ino};
  if (std::ranges::find(above, identity) != above.end()) return;
  const std::vector<Entry> entries = read_entries(listing.get(), folder);
  listing.reset();

  above.push_back(identity);
  const std::string prefix = folder.ends_with('/') ? folder : folder + '/';
  for (const Entry& entry : entries) {
    if (entry.folder) {
      walk(prefix + entry.name, above, files);
    } else {
      files.push_back(prefix + entry.name);
    }
  }
  above.pop_back();
}

}  // namespace

bool is_junk(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"__MACOSX", "Icon\r", "Thumbs.db", "thumbs.db", "ehthumbs.db", "desktop.ini", "Desktop.ini",
       "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir", "__pycache__"});
  // WSL shows the mark that Windows puts on a download as a file of its own.
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
         name.ends_with(":Zone.Identifier") || std::ranges::find(kNames, name) != kNames.end();
}

std::vector<std::string> files_under(const std::filesystem::path& folder) {
  std::vector<std::string> files;
  std::vector<Identity> above;
  walk(folder.string(), above, files);
  return files;
}

}  // namespace gpurun
