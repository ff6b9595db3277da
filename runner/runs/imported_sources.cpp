#include "runner/runs/imported_sources.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <map>
#include <sstream>
#include <string_view>

#include "common/core/paths.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Words = std::set<std::string, std::less<>>;

constexpr std::array kSources = {".py", ".R", ".r", ".sh", ".jl", ".lua", ".ipynb"};
constexpr std::array kConfigurations = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin"};
/// Other JSON files are more often results.
constexpr std::array kJsonConfigurations = {"conf", "param", "setting", "option"};
constexpr std::array kImports = {"import", "require", "using", "include", "source", "-m"};
/// With these a program may load any module of a folder.
constexpr std::array kLoaders = {"import_module", "__import__", "iter_modules", "walk_packages",
                                 "spec_from_file_location"};
/// With these it may reach into the folder above its own.
constexpr std::array kClimbs = {"..", "parent", "parents", "dirname"};
constexpr std::size_t kLargestSource = std::size_t{4} << 20U;
/// A larger folder holds data.
constexpr int kMostSearched = 20'000;

std::string start_of(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  std::string text(error ? 0 : std::min<std::uintmax_t>(size, kLargestSource), '\0');
  std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text));
  return text;
}

/// `a.b` gives itself, `a` and `b`.
Words words_in(std::string_view line) {
  Words words;
  std::string token;
  const auto finish = [&] {
    std::istringstream parts(token);
    for (std::string part; std::getline(parts, part, '.');) words.insert(part);
    if (token.starts_with("..")) words.insert("..");
    words.insert(token);
    token.clear();
  };
  for (const char c : line) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || byte >= 0x80 || c == '_' || c == '-' || c == '.') {
      token += c;
    } else if (!token.empty()) {
      finish();
    }
  }
  finish();
  return words;
}

bool has_any(const Words& words, const auto& wanted) {
  return std::ranges::any_of(wanted, [&](const char* word) { return words.contains(word); });
}

/// What a text may refer to.
struct Mentions {
  /// In code only an import names a module. Elsewhere any word may.
  Mentions(const std::string& text, bool code) {
    std::istringstream lines(text);
    bool continued = false;
    std::ptrdiff_t open = 0;
    for (std::string line; std::getline(lines, line);) {
      const Words own = words_in(line);
      words.insert(own.begin(), own.end());
      if (code && !continued && !has_any(own, kImports)) continue;
      modules.insert(own.begin(), own.end());
      open = (continued ? open : 0) + std::ranges::count(line, '(') - std::ranges::count(line, ')');
      continued = open > 0 || line.ends_with('\\');
    }
  }

  /// `inner` is whether the file is in a folder that is itself mentioned.
  [[nodiscard]] bool name(const fs::path& file, bool inner) const {
    const std::string stem = file.stem().string();
    if (words.contains(file.filename().string())) return true;
    if (!is_source_code(file)) return inner && words.contains(stem);
    return modules.contains(stem) || (inner && (stem == "__init__" || stem == "__main__"));
  }

  Words words;
  Words modules;
};

class Search {
 public:
  explicit Search(const CommandEntry& entry) : roots_(entry.folders) {
    for (const fs::path& file : entry.files) {
      const bool code = is_source_code(file) || has_shebang(file);
      if (code) roots_.push_back(file.parent_path());
      if (code || is_configuration(file)) waiting_.push_back(file);
    }
    follow(Mentions(entry.words, false), {});
  }

  std::set<fs::path> finish() {
    while (!waiting_.empty()) {
      const fs::path file = waiting_.back().lexically_normal();
      waiting_.pop_back();
      if (found_.contains(file)) continue;
      const std::string text = start_of(file);
      const bool code = !is_configuration(file);
      // A script's comment may name its job, whose sweep is there to be edited.
      if (!code && ('\n' + text).find("\ncommand:") != std::string::npos) continue;
      found_.insert(file);
      follow(Mentions(text, code), file.parent_path());
    }
    return found_;
  }

 private:
  struct Listing {
    std::vector<fs::path> folders;
    std::vector<fs::path> files;
  };

  void follow(const Mentions& mentions, const fs::path& home) {
    visited_.clear();
    for (const fs::path& root : roots_) visit(root, mentions, false, root == home);
    if (home.empty()) return;
    visit(home, mentions, false, true);
    if (has_any(mentions.words, kClimbs)) visit(home.parent_path(), mentions, false, false);
  }

  void visit(const fs::path& folder, const Mentions& mentions, bool inner, bool home) {
    std::error_code ignored;
    const bool loads = (inner || home) && has_any(mentions.words, kLoaders);
    if (!visited_.emplace(fs::canonical(folder, ignored), inner || home).second) return;
    const Listing& listing = list(folder);
    for (const fs::path& file : listing.files) {
      if (mentions.name(file, inner) || (loads && is_source_code(file))) waiting_.push_back(file);
    }
    for (const fs::path& below : listing.folders) {
      if (mentions.words.contains(below.filename().string())) visit(below, mentions, true, false);
    }
  }

  const Listing& list(const fs::path& folder) {
    const auto [place, is_new] = listings_.try_emplace(folder);
    Listing& listing = place->second;
    if (!is_new || is_environment_or_run(folder)) return listing;
    std::error_code error;
    int left = kMostSearched;
    for (fs::directory_iterator entry(folder, error), end; entry != end && left-- > 0;
         entry.increment(error)) {
      const fs::path& path = entry->path();
      if (entry->is_directory(error)) {
        listing.folders.push_back(path);
      } else if ((is_source_code(path) || is_configuration(path)) &&
                 entry->is_regular_file(error)) {
        listing.files.push_back(path);
      }
    }
    return listing;
  }

  std::vector<fs::path> roots_;
  std::vector<fs::path> waiting_;
  std::set<fs::path> found_;
  std::set<std::pair<fs::path, bool>> visited_;  ///< For one text, since links may form a ring.
  std::map<fs::path, Listing> listings_;
};

}  // namespace

bool is_source_code(const fs::path& file) {
  return std::ranges::count(kSources, file.extension().string()) > 0;
}

bool is_configuration(const fs::path& file) {
  const std::string ending = file.extension().string();
  const std::string stem = file.stem().string();
  const auto in_stem = [&](const char* part) { return stem.find(part) != std::string::npos; };
  return ending == ".json" ? std::ranges::any_of(kJsonConfigurations, in_stem)
                           : std::ranges::count(kConfigurations, ending) > 0;
}

bool is_environment_or_run(const fs::path& folder) {
  const auto holds = [&](const char* name) { return path_exists(folder / name); };
  const auto installs = [](const fs::path& part) {
    return part == "site-packages" || part == "dist-packages";
  };
  return std::ranges::any_of(folder, installs) ||
         std::ranges::any_of(std::array{"pyvenv.cfg", "conda-meta", ".lock"}, holds);
}

bool has_shebang(const fs::path& file) {
  std::error_code ignored;  // Opening a named pipe would wait for a writer.
  std::array<char, 2> start{};
  if (fs::is_regular_file(file, ignored)) std::ifstream(file).read(start.data(), start.size());
  return start == std::array{'#', '!'};
}

std::set<fs::path> find_command_sources(const CommandEntry& entry) {
  return Search(entry).finish();
}

}  // namespace gpurun
