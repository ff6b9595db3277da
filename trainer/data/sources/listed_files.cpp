#include "trainer/data/sources/listed_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "common/core/paths.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/folder_walk.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr int kMostSearches = 20;

/// Among its first `entries`.
void add_subfolders(const fs::path& folder, int entries, Paths& found) {
  std::error_code error;
  for (fs::directory_iterator at(folder.empty() ? "." : folder, error), end;
       !error && at != end && entries-- > 0; at.increment(error)) {
    const fs::path name = at->path().filename();
    std::error_code ignored;
    if (at->is_directory(ignored) && !is_junk(name.native())) found.push_back(folder / name);
  }
}

/// The splits that a name such as train_images or val2017 speaks of.
std::set<std::string_view> splits_in(const std::string& name) {
  std::set<std::string_view> splits;
  for (const std::string_view split : {"train", "val", "test"}) {
    const std::size_t at = name.find(split);
    if (at == std::string::npos) continue;
    if (at == 0 || name[at - 1] < 'a' || name[at - 1] > 'z') splits.insert(split);
  }
  return splits;
}

/// The folders below the table's: those that are named after it, or all if there is none such.
Paths folders_for(const fs::path& table) {
  const fs::path home = table.parent_path();
  Paths folders;
  add_subfolders(home, INT32_MAX, folders);
  // A folder with more entries holds the files themselves.
  for (const fs::path& folder : Paths(folders)) add_subfolders(folder, 256, folders);
  std::ranges::sort(folders);

  const std::string name = folded(table.filename().native());
  const std::string stem = name.substr(0, name.find('.'));
  const auto is_environment_or_run = [&](const fs::path& folder) {
    const std::string below = "/" + folded(folder.native().substr(home.native().size())) + "/";
    if (below.find("/" + stem + "/") != std::string::npos) return false;
    return splits_in(stem).empty() || splits_in(below) != splits_in(stem);
  };
  if (!std::ranges::all_of(folders, is_environment_or_run))
    std::erase_if(folders, is_environment_or_run);
  return folders;
}

}  // namespace

std::string ListedFiles::Place::path_of(std::string_view cell) const {
  std::string path = (folder / cell).native() + std::string(ending);
  if (cell.find('\\') != std::string_view::npos && !path_exists(path)) {
    std::replace(path.end() - std::ssize(cell) - std::ssize(ending), path.end(), '\\', '/');
  }
  return path;
}

ListedFiles::ListedFiles(fs::path table, PreprocessingRules rules)
    : table_(std::move(table)),
      place_{table_.parent_path()},
      searches_left_(rules == PreprocessingRules::first ? 0 : kMostSearches) {}

std::string ListedFiles::path_of(std::string_view cell) {
  if (searches_left_ > 0) search(cell);
  return place_.path_of(cell);
}

void ListedFiles::search(std::string_view cell) {
  static constexpr auto kUsual = std::to_array<std::string_view>(
      {"", ".png", ".jpg", ".jpeg", ".bmp", ".PNG", ".JPG", ".JPEG"});
  // Beside a file of the usual kinds, these are mostly its mask or its original.
  static constexpr auto kOthers =
      std::to_array<std::string_view>({".webp", ".tif", ".tiff", ".TIF", ".TIFF"});
  --searches_left_;
  std::vector<Place> found;
  std::span<const std::string_view> endings;
  const auto look_in = [&](const fs::path& folder) {
    for (const std::string_view ending : endings) {
      const Place place{folder, ending};
      const std::string path = place.path_of(cell);
      std::error_code ignored;
      const auto is_same = [&](const Place& other) {
        return fs::equivalent(path, other.path_of(cell), ignored);
      };
      if (!path_exists(path) || is_folder(path) || std::ranges::any_of(found, is_same)) continue;
      found.push_back(place);
      if (ending.empty()) return;
    }
  };
  const auto look_for = [&](std::span<const std::string_view> these) {
    endings = these;
    look_in(table_.parent_path());
    if (!found.empty()) return;
    if (!folders_) folders_ = folders_for(table_);
    std::ranges::for_each(*folders_, look_in);
  };
  look_for(std::span(kUsual).first(named_as_image(cell) ? 1 : kUsual.size()));
  if (found.empty() && !named_as_image(cell)) look_for(kOthers);
  if (found.empty()) return;
  if (found.size() > 1) {
    refuse_data(
        name_of_input(table_),
        fmt::format("{} may be {} or {}", excerpt(cell), found[0].path_of(cell),
                    found[1].path_of(cell)),
        "name the table after the folder of its files, or move it there, or complete the paths");
  }
  place_ = found.front();
  searches_left_ = 0;
}

}  // namespace gpurun
