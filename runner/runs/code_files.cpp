#include "runner/runs/code_files.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>
#include <string>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/schema/node.h"
#include "runner/devices/system_file.h"
#include "runner/runs/imported_sources.h"
#include "runner/runs/json_view.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

using snapshot::Kind;

/// Beside those that `is_source_code` knows. Kernels are often compiled when a program starts.
constexpr std::array kMoreSources = {".bash", ".zsh",  ".pl",  ".rb",  ".js",  ".m",  ".pyx",
                                     ".pxd",  ".cu",   ".cuh", ".cpp", ".cc",  ".c",  ".h",
                                     ".hpp",  ".stan", ".sql", ".Rmd", ".smk", ".j2", ".jinja"};
constexpr std::array kOthersFolders = {"__pycache__", "node_modules", "wandb", "mlruns"};
constexpr std::array kHostsFolders = {"/proc/",     "/sys/",     "/etc/",       "/usr/bin/",
                                      "/usr/sbin/", "/usr/lib/", "/usr/share/", "/usr/include/"};
constexpr std::array kConfigurationWords = {"conf", "cfg", "param", "setting", "recipe"};
/// A folder with so many files, or folders, and no code among them holds data.
constexpr int kDataFiles = 1000;
constexpr std::size_t kDataFolders = 200;
constexpr int kMostEntries = 200'000;
constexpr std::size_t kMostFiles = 20'000;
constexpr std::uintmax_t kMostBytes = std::uintmax_t{128} << 20U;
/// A larger one is data, or a notebook full of pictures.
constexpr std::uintmax_t kLargestFile = std::uintmax_t{4} << 20U;

/// What is there differs from host to host, and is not the user's.
bool is_the_hosts(const fs::path& folder) {
  const std::string path = (folder / "").string();
  return std::ranges::any_of(kHostsFolders, [&](const char* top) { return path.starts_with(top); });
}

struct Folder {
  int barren = 0;  ///< How many of the folders just above it have no code.
  int depth = 0;
  fs::path path;
  bool configures = false;  ///< It is, or is in, one with a name like `configs`.

  auto operator<=>(const Folder&) const = default;
};

class CodeSearch {
 public:
  CodeSearch(const Originals& known, const std::vector<fs::path>& roots) {
    for (const auto& [file, kind] : known) take(file, kind);
    for (const fs::path& root : roots) waiting_.insert({.path = root});
  }

  CodeFiles finish() {
    while (!waiting_.empty() && found_.left_out.empty()) {
      const Folder folder = waiting_.extract(waiting_.begin()).value();
      std::error_code error;
      const fs::path real = fs::canonical(folder.path, error);
      if (!error && !is_the_hosts(real) && visited_.insert(real).second) visit(folder);
    }
    return std::move(found_);
  }

 private:
  struct Listing {
    std::vector<fs::path> folders;
    std::vector<fs::path> code;
    std::vector<fs::path> configurations;
  };

  Listing list(const Folder& folder) {
    Listing listing;
    std::error_code error;
    int others = 0;
    for (fs::directory_iterator entry(folder.path, error), end; entry != end;
         entry.increment(error), ++entries_) {
      const fs::path& path = entry->path();
      if (entry->is_directory(error)) {
        listing.folders.push_back(path);
      } else if (is_code(path) && entry->is_regular_file(error)) {
        listing.code.push_back(path);
      } else if (is_configuration(path) || (folder.configures && path.extension() == ".json")) {
        listing.configurations.push_back(path);
      } else {
        ++others;
      }
      const bool is_data = listing.code.empty() && folder.depth > 0 &&
                           (others > kDataFiles || listing.folders.size() > kDataFolders);
      if (is_data) return {};
      if (entries_ > kMostEntries) break;
    }
    return listing;
  }

  void visit(const Folder& folder) {
    const Listing listing = list(folder);
    if (entries_ > kMostEntries || found_.originals.size() > kMostFiles || bytes_ > kMostBytes) {
      found_.left_out = folder.path;
      return;
    }
    for (const fs::path& file : listing.code) {
      // A package must be whole, since the program is not shown its other modules.
      if (file.extension() == ".py" || is_small(file)) take(file, Kind::code);
    }
    // Elsewhere they describe data or results.
    if (!listing.code.empty() || folder.configures || folder.depth == 0) {
      for (const fs::path& file : listing.configurations) {
        if (is_small(file)) take(file, Kind::configuration);
      }
    }
    for (const fs::path& below : listing.folders) {
      const std::string name = below.filename().string();
      if (name.starts_with('.') || std::ranges::count(kOthersFolders, name) > 0 ||
          is_environment_or_run(below)) {
        continue;
      }
      waiting_.insert({.barren = listing.code.empty() ? folder.barren + 1 : 0,
                       .depth = folder.depth + 1,
                       .path = below,
                       .configures = folder.configures || speaks_of_configuration(name)});
    }
  }

  static bool is_small(const fs::path& file) {
    std::error_code error;
    return fs::file_size(file, error) <= kLargestFile;
  }

  void take(const fs::path& file, Kind kind) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(file, error);
    if (error) return;
    for (const fs::path& path : {file.lexically_normal(), fs::canonical(file, error)}) {
      if (!path.empty() && found_.originals.emplace(path, kind).second) bytes_ += size;
    }
  }

  CodeFiles found_;
  std::set<Folder> waiting_;
  std::set<fs::path> visited_;
  int entries_ = 0;
  std::uintmax_t bytes_ = 0;
};

constexpr std::array kLeadsToCode = {"sys.path", "PYTHONPATH", "addsitedir", "cd "};

/// Empty unless it is a `file://` one.
fs::path path_of_url(std::string_view url) {
  constexpr std::string_view kScheme = "file://";
  if (!url.starts_with(kScheme)) return {};
  std::string path;
  for (std::size_t i = kScheme.size(); i < url.size(); ++i) {
    auto byte = static_cast<unsigned char>(url[i]);
    if (byte == '%' && i + 2 < url.size()) {
      std::from_chars(&url[i + 1], &url[i + 1] + 2, byte, 16);
      i += 2;
    }
    path += static_cast<char>(byte);
  }
  return path;
}

}  // namespace

CodeFiles find_code_files(const Originals& known, const std::vector<fs::path>& roots) {
  return CodeSearch(known, roots).finish();
}

bool is_code(const fs::path& file) {
  if (!file.has_extension()) return ::access(file.c_str(), X_OK) == 0 && has_shebang(file);
  return is_source_code(file) || std::ranges::count(kMoreSources, file.extension().string()) > 0;
}

bool speaks_of_configuration(std::string_view name) {
  const std::string lower = schema::lowercase(name);
  return std::ranges::any_of(
      kConfigurationWords, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

std::set<fs::path> editable_projects(const fs::path& python) {
  std::set<fs::path> projects;
  for (const fs::path& version : list_folder(python.parent_path().parent_path() / "lib")) {
    if (!version.filename().string().starts_with("python")) continue;
    for (const fs::path& entry : list_folder(version / "site-packages")) {
      if (entry.extension() != ".dist-info") continue;
      const JsonView origin = JsonView::parse(read_file_or_empty(entry / "direct_url.json"));
      const JsonView editable = origin["dir_info"]["editable"];
      if (editable.given() && !editable.is_false())
        projects.insert(path_of_url(origin["url"].text()));
    }
  }
  projects.erase(fs::path());
  return projects;
}

std::set<fs::path> folders_named_in(std::string_view text, const fs::path& home) {
  std::set<fs::path> folders;
  for (const std::string_view line : split(text, '\n')) {
    const bool leads = std::ranges::any_of(
        kLeadsToCode, [&](const char* sign) { return line.find(sign) != std::string_view::npos; });
    for (std::size_t start = 0, end = 0; start < line.size(); start = end + 1) {
      end = std::min(line.find_first_of(" \t\"'=:,;()[]", start), line.size());
      const std::string_view word = line.substr(start, end - start);
      if (!word.starts_with("..") && !word.starts_with('/')) continue;
      // As in `"../lib"`, and not `a / b` or `f(...)`.
      const fs::path path = (home / word / "").lexically_normal().parent_path();
      if (!path.has_relative_path() || !path_exists(path)) continue;
      if (is_source_code(path)) {
        folders.insert(path.parent_path());
      } else if (leads && is_folder(path)) {
        folders.insert(path);
      }
    }
  }
  return folders;
}

}  // namespace gpurun
