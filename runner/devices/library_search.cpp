#include "runner/devices/library_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

/// What `folder` holds under names that start so; the highest version first.
Folders entries_of(const fs::path& folder, std::string_view prefix = "") {
  Folders found = list_folder(folder);
  std::erase_if(
      found, [&](const fs::path& path) { return !path.filename().native().starts_with(prefix); });
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return found;
}

/// The folders to look in, in order, and their names for the user.
class SearchPath {
 public:
  explicit SearchPath(const Environment& environment) : environment_(environment) {}

  [[nodiscard]] Folders listed_in(const std::string& variable) const {
    const std::string list = environment_(variable).value_or("");
    const std::vector<std::string_view> pieces = split(list, ':');
    return {pieces.begin(), pieces.end()};
  }

  void add(const Folders& more, std::string name) {
    folders.insert(folders.end(), more.begin(), more.end());
    if (!more.empty() && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }

  void add_list(const std::string& variable) {
    add(listed_in(variable), fmt::format("{} ({})", variable, environment_(variable).value_or("")));
  }

  void add_prefix(const fs::path& prefix) {
    if (path_exists(prefix)) add({prefix / "lib64", prefix / "lib"}, prefix.string());
  }

  /// pip gives each of NVIDIA's packages a folder; conda's PyTorch may hold its own copies.
  void add_packages(const fs::path& packages) {
    Folders found = entries_of(packages / "nvidia");
    if (path_exists(packages / "torch")) found.push_back(packages / "torch");
    for (fs::path& package : found) package /= "lib";
    add(found, (packages / "nvidia/*/lib").string());
  }

  void add_python(const fs::path& prefix) {
    for (const char* lib : {"lib", "lib64"}) {
      for (const fs::path& python : entries_of(prefix / lib, "python3")) {
        add_packages(python / "site-packages");
        add_packages(python / "dist-packages");
      }
    }
  }

  Folders folders;
  std::vector<std::string> names;

 private:
  const Environment& environment_;
};

/// Every format of the loader's cache holds its files' paths as plain strings.
Folders folders_in_cache(const fs::path& cache, const std::vector<std::string>& libraries) {
  const std::string bytes = read_file_or_empty(cache);
  Folders found;
  for (const std::string_view text : split(bytes, '\0')) {
    if (!text.starts_with('/')) continue;
    for (const std::string& library : libraries) {
      for (const std::string& file : library_files(library)) {
        if (text.ends_with(file)) found.push_back(fs::path(text).parent_path());
      }
    }
  }
  return found;
}

void add_usual_places(SearchPath& places, const std::vector<std::string>& libraries,
                      const fs::path& root) {
  places.add_list("LD_LIBRARY_PATH");
  Folders system = folders_in_cache(root / "etc/ld.so.cache", libraries);
  system.insert(system.end(), {root / "usr/lib/x86_64-linux-gnu",
                               root / "usr/lib/aarch64-linux-gnu", root / "usr/lib64"});
  places.add(system, "the system's library folders");

  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    for (const fs::path& prefix : places.listed_in(variable)) places.add_prefix(prefix);
  }
  const Folders programs = places.listed_in("PATH");
  for (const fs::path& bin : programs) {
    if (path_exists(bin / "nvcc")) places.add_prefix((bin / "..").lexically_normal().parent_path());
  }
  for (const fs::path& toolkit : entries_of(root / "usr/local", "cuda")) places.add_prefix(toolkit);
  places.add_prefix(root / "opt/cuda");

  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    for (const fs::path& prefix : places.listed_in(variable)) places.add_python(prefix);
  }
  for (const fs::path& packages : places.listed_in("PYTHONPATH")) places.add_packages(packages);
  for (const fs::path& bin : programs) {
    if (path_exists(bin / "python3")) places.add_python((bin / "..").lexically_normal());
  }
  for (const fs::path& home : places.listed_in("HOME")) places.add_python(home / ".local");
  places.add_python(root / "usr/local");
}

}  // namespace

std::vector<std::string> library_files(const std::string& library) {
  if (library == "cublas") return {"libcublasLt.so.13", "libcublasLt.so.12"};
  return {library == "cudnn" ? "libcudnn.so.9" : "libnccl.so.2"};
}

LibrarySearch search_libraries(const std::vector<std::string>& libraries,
                               const Environment& environment, const fs::path& root) {
  LibrarySearch search{.confined = environment(kLibraryPathVariable).has_value()};
  SearchPath places(environment);
  if (search.confined) {
    places.add_list(kLibraryPathVariable);
    if (places.names.empty()) places.names = {fmt::format("the empty {}", kLibraryPathVariable)};
  } else {
    add_usual_places(places, libraries, root);
  }
  search.places = places.names;

  std::set<std::pair<std::string, fs::path>> known;
  for (const fs::path& folder : places.folders) {
    for (const std::string& library : libraries) {
      for (const std::string& file : library_files(library)) {
        std::error_code error;
        const fs::path target = fs::canonical(folder / file, error);
        if (error || !known.emplace(file, target).second) continue;
        // The path is not the target's: a library looks for its parts beside its own name.
        search.copies.push_back(
            {.library = library,
             .path = fs::absolute(folder / file, error).string(),
             .cuda = library == "cublas" ? std::stoi(file.substr(file.rfind('.') + 1)) : 0});
      }
    }
  }
  return search;
}

}  // namespace gpurun
