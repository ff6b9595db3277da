#include "trainer/data/sources/sources.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cstring>

#include "common/core/folders.h"
#include "common/core/owned.h"
#include "common/core/paths.h"
#include "common/schema/suggest.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/class_folders.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/folder_walk.h"
#include "trainer/data/sources/table/partitions.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// part-2 comes before part-10, which matters where rows are in order of time.
void sort_naturally(Paths& paths) {
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });
}

void require_existence(const fs::path& path, const std::string& where) {
  std::error_code error;
  if (fs::exists(path, error)) return;
  if (error) {
    refuse_data(where, fmt::format("cannot reach {}: {}", path.string(), error.message()),
                "check the path and its permissions");
  }
  std::vector<std::string> names;
  for (const fs::path& entry : list_folder(path.parent_path())) {
    names.push_back(entry.filename().string());
  }
  std::ranges::sort(names);
  const std::string near = schema::nearest_name(path.filename().string(), names);
  refuse_data(where, fmt::format("{} does not exist", path.string()),
              !near.empty() ? fmt::format("did you mean {}?", excerpt(near))
                            : "check the path; a relative one starts at the job file's folder");
}

bool describes_the_data(const fs::path& entry) {
  const std::string name = folded(entry.filename().string());
  return name.starts_with("readme") || name.starts_with("license");
}

/// What Spark and Dask put beside a table's files.
bool is_left_by_writer(const fs::path& entry) {
  const fs::path name = entry.filename();
  return name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata";
}

void note_left_out(const std::vector<std::string>& names, const fs::path& folder,
                   std::vector<Notice>& notices) {
  if (names.empty()) return;
  notices.push_back({"files_left_out",
                     fmt::format("{} in {} not read", excerpts(names), folder.string()),
                     "list the files, or use a glob"});
}

constexpr int kUnnamedRank = 100;

/// A folder stands for its files of the lowest rank, since those of other formats rather describe
/// them.
int rank_as_table(const fs::path& entry) {
  const std::optional<TableFormat> format = table_format_named(entry);
  if (format == TableFormat::delimited) return 0;
  if (describes_the_data(entry)) return kUnnamedRank + 1;
  return format && named_as_table(entry) ? static_cast<int>(*format) : kUnnamedRank;
}

/// A `partitioned` folder without tables of its own stands for those of its partitions.
Paths list_tables(const fs::path& folder, bool partitioned, const std::string& where,
                  std::vector<Notice>& notices) {
  std::error_code error;
  Paths entries = list_folder(folder, error);
  if (error) {
    refuse_data(where, fmt::format("cannot list {}: {}", folder.string(), error.message()),
                "check the folder's permissions");
  }
  std::erase_if(entries, [](const fs::path& entry) {
    return is_junk(entry.filename().native()) || is_left_by_writer(entry);
  });
  sort_naturally(entries);
  int best = kUnnamedRank;
  for (const fs::path& entry : entries) {
    if (!is_partition(entry)) best = std::min(best, rank_as_table(entry));
  }
  const bool by_partitions =
      partitioned && best == kUnnamedRank && std::ranges::any_of(entries, is_partition);
  Paths tables;
  std::vector<std::string> others;
  for (const fs::path& entry : entries) {
    if (by_partitions && is_partition(entry)) {
      const Paths part = list_tables(entry, true, where, notices);
      tables.insert(tables.end(), part.begin(), part.end());
    } else if (!by_partitions && rank_as_table(entry) == best && !is_folder(entry)) {
      tables.push_back(entry);
    } else {
      others.push_back(entry.filename().string());
    }
  }
  note_left_out(others, folder, notices);
  return tables;
}

Paths tables_in(const fs::path& folder, const std::string& where, std::vector<Notice>& notices) {
  Paths tables = list_tables(folder, holds_partitions(folder), where, notices);
  if (tables.empty()) {
    refuse_data(where, fmt::format("the folder {} holds no table", folder.string()),
                "name the files; a glob such as 'data/*/*.csv' reaches into subfolders");
  }
  return tables;
}

Paths matches_of(const fs::path& pattern) {
  // The folders above the pattern are taken literally: the job may lie in "runs [old]".
  fs::path literal = pattern.parent_path();
  while (literal.has_relative_path() && !path_exists(literal)) literal = literal.parent_path();
  std::string escaped;
  for (const char c : literal.string()) {
    if (c != '/') escaped += '\\';
    escaped += c;
  }
  escaped += pattern.string().substr(literal.string().size());

  glob_t found{};
  const Owned<glob_t*, globfree> owner(&found);
  if (::glob(escaped.c_str(), GLOB_NOSORT, nullptr, &found) != 0) return {};
  Paths paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  // A pattern that matches nothing else asks for them.
  const auto junk = [](const fs::path& path) { return is_junk(path.filename().native()); };
  if (!std::ranges::all_of(paths, junk)) std::erase_if(paths, junk);
  sort_naturally(paths);
  return paths;
}

/// The files and folders that exist, with globs expanded.
Paths expand(const Paths& given, const std::string& where) {
  Paths paths;
  for (const fs::path& path : given) {
    Paths matches = {path};
    if (!path_exists(path) && path.string().find_first_of("*?[") != std::string::npos) {
      matches = matches_of(path);
      if (matches.empty()) {
        refuse_data(where, fmt::format("no file matches {}", path.string()), "check the pattern");
      }
    }
    for (fs::path& match : matches) {
      require_existence(match, where);
      paths.push_back(std::move(match));
    }
  }
  return paths;
}

/// The files in and below a folder: those with rows or the plain texts, whichever are more.
Paths texts_in(const fs::path& folder, const std::string& where, std::vector<Notice>& notices) {
  const std::vector<std::string> names = files_under(folder);
  const auto is_data = [](const fs::path& file) {
    return !describes_the_data(file) && !is_left_by_writer(file);
  };
  const auto has_rows = [](const fs::path& file) {
    return named_as_table(file) || named_as_json(file);
  };
  const bool rows =
      2 * std::ranges::count_if(names, has_rows) >= std::ranges::count_if(names, is_data);
  Paths files;
  std::vector<std::string> others;
  for (const fs::path file : names) {
    if (is_data(file) && has_rows(file) == rows) {
      files.push_back(file);
    } else {
      others.push_back(file.filename().string());
    }
  }
  if (files.empty()) {
    refuse_data(where, fmt::format("the folder {} holds no texts", folder.string()),
                "check the path, or name the files");
  }
  note_left_out(others, folder, notices);
  return files;
}

Paths files_among(const Paths& paths, SourceKind kind, const std::string& where,
                  std::vector<Notice>& notices) {
  const auto files_in = kind == SourceKind::language ? texts_in : tables_in;
  Paths files;
  for (const fs::path& path : paths) {
    const Paths found = is_folder(path) ? files_in(path, where, notices) : Paths{path};
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

/// Only a table has a target, so a job with one is taken at its word unless there is no table.
SourceKind kind_of(const Paths& train, const DataSpec& spec) {
  if (train.empty()) return SourceKind::arrays;
  if (holds_partitions(train.front())) return SourceKind::tables;
  if (!spec.target.empty()) {
    const Paths entries =
        is_folder(train.front()) ? list_folder(train.front()) : Paths{train.front()};
    const auto may_be_table = [&](const fs::path& entry) {
      const std::string name = entry.filename();
      return !is_folder(entry) && !named_as_image(name) &&
             (entry == train.front() || (!is_junk(name) && !describes_the_data(entry)));
    };
    if (std::ranges::any_of(entries, may_be_table)) return SourceKind::tables;
  }
  return kind_of_examples(train, spec);
}

}  // namespace

bool is_language_job(const DataRequest& request) {
  return request.spec.task == Task::language_model ||
         (request.pretrained && request.pretrained->causal) ||
         is_of_language_model(request.inherited_preprocessing);
}

Sources find_sources(const DataRequest& request) {
  const DataSpec& spec = request.spec;
  if (!spec.train.given()) {
    refuse_key(request.places.of("data.train"), "there is no training data", "set `data.train`");
  }
  Sources sources{.by_split = {spec.train, spec.validation.source, spec.test}};
  for (const Split split : kSplits) {
    const auto index = static_cast<std::size_t>(split);
    SourceSpec& source = sources.by_split[index];
    if (!source.given()) continue;
    const std::string key = fmt::format("data.{}", name_of(split));
    const std::string where = request.places.of(key);
    if (source.files.empty() != spec.train.files.empty()) {
      refuse_key(where, fmt::format("of `data.train` and `{}`, only one is arrays", key),
                 "give both as tables, as folders, or as {inputs, targets}");
    }
    source.files = expand(source.files, where);
    if (split == Split::train)
      sources.kind = is_language_job(request) ? SourceKind::language : kind_of(source.files, spec);
    if (sources.kind == SourceKind::tables || sources.kind == SourceKind::language) {
      source.files = files_among(source.files, sources.kind, where, sources.notices);
    } else if (sources.kind != SourceKind::arrays) {
      sources.examples[index] =
          find_examples(source.files, sources.kind, split, where, request.rules, sources.notices);
      source.files = sources.examples[index].folders;
    } else if (source.targets.empty()) {
      refuse_key(where, fmt::format("`{}` has inputs but no targets", key),
                 "add `targets`; rows without targets cannot be trained on or scored");
    } else {
      require_existence(source.inputs, request.places.of(key + ".inputs"));
      require_existence(source.targets, request.places.of(key + ".targets"));
    }
  }
  return sources;
}

}  // namespace gpurun
