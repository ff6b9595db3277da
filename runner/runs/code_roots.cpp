#include "runner/runs/code_roots.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "runner/devices/system_file.h"
#include "runner/runs/command_sources.h"
#include "runner/runs/json_view.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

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

std::set<fs::path> editable_projects(const fs::path& python) {
  std::set<fs::path> projects;
  for (const fs::path& version : list_folder(python.parent_path().parent_path() / "lib")) {
    if (!version.filename().string().starts_with("python")) continue;
    for (const fs::path& entry : list_folder(version / "site-packages")) {
      if (entry.extension() != ".dist-info") continue;
      const JsonView origin = JsonView::parse(read_text(entry / "direct_url.json"));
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
      if (!path.has_relative_path() || !is_there(path)) continue;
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
