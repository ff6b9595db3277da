#include "trainer/data/sources/class_folders.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <string_view>

#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/folder_walk.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// The files in and below one folder that the job names, or a single file that it names.
struct Root {
  std::string folder;  ///< With a final slash.
  std::vector<std::string> files;
  bool is_file = false;

  [[nodiscard]] std::string_view below(const std::string& file) const {
    return std::string_view(file).substr(folder.size());
  }
  [[nodiscard]] std::int64_t depth_of(const std::string& file) const {
    return std::ranges::count(below(file), '/');
  }
  [[nodiscard]] bool is_flat() const {
    return std::ranges::all_of(files, [&](const std::string& file) { return depth_of(file) == 0; });
  }
};

std::vector<Root> roots_of(std::span<const fs::path> given) {
  std::vector<Root> roots;
  for (const fs::path& path : given) {
    if (is_folder(path)) {
      roots.push_back({path / "", files_under(path / "")});
    } else {
      roots.push_back({path.parent_path() / "", {path}, true});
    }
  }
  return roots;
}

std::string lower_name(std::string_view path) {
  if (path.ends_with(".gz")) path.remove_suffix(3);
  return folded(path.substr(path.rfind('/') + 1));
}

bool named_as_text(const std::string& path) { return lower_name(path).ends_with(".txt"); }

bool is_no_text(const std::string& path) {
  const std::string name = lower_name(path);
  const std::string stem = name.substr(0, name.find('.'));
  return stem == "readme" || stem == "license" || named_as_image(name);
}

/// Takes the files that are no examples out of `roots`, and returns their paths below the roots.
std::vector<std::string> remove_strays(std::vector<Root>& roots, SourceKind kind) {
  // Texts have no signature, and often no ending. Where most have one, it tells them apart.
  std::int64_t lead = 0;
  for (const Root& root : roots) {
    if (kind != SourceKind::text_folders) break;
    lead += 2 * std::ranges::count_if(root.files, named_as_text) - std::ssize(root.files);
  }
  const auto is_example = [&](const std::string& path) {
    if (kind == SourceKind::image_folders) return is_image(path);
    return !is_no_text(path) && (lead <= 0 || named_as_text(path));
  };
  std::vector<std::string> strays;
  for (Root& root : roots) {
    std::erase_if(root.files, [&](const std::string& path) {
      if (is_example(path)) return false;
      strays.emplace_back(root.below(path));
      return true;
    });
  }
  return strays;
}

/// A class folder may hold a stray file, and one beside each text. More are examples of another
/// kind.
void refuse_lost_texts(const std::vector<std::string>& texts, const std::vector<std::string>& files,
                       const std::string& where) {
  const auto stem_of = [](const std::string& path) {
    return path.substr(0, path.find('.', path.rfind('/')));
  };
  Dictionary stems;
  for (const std::string& path : texts) stems.add(stem_of(path));
  std::map<fs::path, std::vector<std::string>> lost;
  for (const std::string& path : files) {
    if (is_no_text(path) || stems.find(stem_of(path)) != Dictionary::kAbsent) continue;
    lost[fs::path(path).parent_path()].push_back(fs::path(path).filename());
  }
  for (const auto& [folder, names] : lost) {
    if (names.size() == 1) continue;
    refuse_data(
        where,
        fmt::format(
            "most texts end in .txt, and {} in {} do not, so they may or may not be examples",
            excerpts(names), folder.string()),
        "if they are, end their names in .txt; if not, name the texts with a glob such as "
        "'reviews/*/*.txt'");
  }
}

[[noreturn]] void refuse_unlabelled(const fs::path& folder, SourceKind kind, Split split,
                                    const std::string& where) {
  const bool images = kind == SourceKind::image_folders;
  refuse_data(
      where,
      fmt::format("the {} in {} are not in a folder for each class, so they have no classes",
                  images ? "images" : "texts", folder.string()),
      split != Split::train
          ? "sort them into such folders; or train without them, then give them to `gpurun predict`"
      : images ? "sort them into folders such as cat/ and dog/, or name a table of their paths and "
                 "targets in `data.train`"
               : "sort them into folders such as spam/ and ham/; a table needs `data.target`");
}

bool named_as_split(const fs::path& folder) {
  constexpr auto kParts = std::to_array<std::string_view>({"train", "test", "val", "dev", "pred"});
  const std::string name = lower_name(folder.native());
  return std::ranges::any_of(kParts, [&](std::string_view part) {
    const std::size_t at = name.find(part);
    return at != std::string::npos && (at == 0 || name[at - 1] < 'a' || name[at - 1] > 'z');
  });
}

bool has_training_and_scoring_folder(const std::vector<fs::path>& folders) {
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(folders, [&](const fs::path& folder) {
      return std::ranges::count(names, lower_name(folder.native())) > 0;
    });
  };
  return has({"train", "training"}) && has({"test", "testing", "val", "valid", "validation"});
}

/// The folder above the right one would train too, on the classes "train" and "test".
void refuse_outer_folder(const ExampleFiles& examples, const std::string& where) {
  const std::vector<fs::path>& folders = examples.folders;
  if (folders.size() > 1 && !std::ranges::all_of(folders, named_as_split) &&
      !has_training_and_scoring_folder(folders)) {
    return;
  }
  for (std::size_t i = 0; i < examples.paths.size(); ++i) {
    const std::size_t start = folders[examples.folder_of[i]].native().size() + 1;
    if (examples.paths[i].find('/', start) == std::string::npos) continue;
    const auto train = std::ranges::find_if(folders, [](const fs::path& folder) {
      return lower_name(folder.native()).find("train") != std::string::npos;
    });
    std::vector<std::string> names;
    names.reserve(folders.size());
    for (const fs::path& folder : folders) names.push_back(folder.filename());
    refuse_data(
        where,
        fmt::format("the class folders seem to lie one level further down, in {}", excerpts(names)),
        fmt::format("name the folder that holds them, such as {}",
                    (train != folders.end() ? *train : folders.front()).string()));
  }
}

void report_empty_folders(const Root& root, const Dictionary& used, std::string_view noun,
                          std::vector<Notice>& notices) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(root.folder, error), end; at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (at->is_directory(error) && !is_junk(name) &&
        used.find(root.folder + name) == Dictionary::kAbsent) {
      names.push_back(name);
    }
  }
  if (names.empty()) return;
  std::ranges::sort(names);
  notices.push_back(
      {"empty_class_folders",
       fmt::format("left out of {}, for having no {}: {}", root.folder, noun, excerpts(names)),
       ""});
}

}  // namespace

SourceKind kind_of_examples(std::span<const fs::path> given, const DataSpec& spec) {
  constexpr std::size_t kSample = 50;
  const std::vector<Root> roots = roots_of(given);
  std::int64_t files = 0;
  std::int64_t images = 0;
  std::int64_t texts = 0;
  for (std::size_t r = 0; r < roots.size(); r += roots.size() / (20 * kSample) + 1) {
    const Root& root = roots[r];
    const std::size_t stride = root.files.size() / kSample + 1;
    for (std::size_t i = 0; i < root.files.size(); i += stride) {
      // Not the first of each stretch, since kinds of file may alternate.
      const std::string& file =
          root.files[std::min(i + i / stride % stride, root.files.size() - 1)];
      const bool in_several_folders =
          root.depth_of(file) > 0 || roots.front().folder != roots.back().folder;
      ++files;
      if (is_image(file)) ++images;
      if (in_several_folders ? !named_as_table(file) : !root.is_file && named_as_text(file))
        ++texts;
    }
  }
  if (spec.image) {
    return images > 0 || !roots.front().is_file ? SourceKind::image_folders : SourceKind::tables;
  }
  // An image often has a file or two of annotations beside it.
  std::int64_t lead = 0;
  for (const Root& root : roots) {
    lead += 5 * std::ranges::count_if(root.files, named_as_image) - std::ssize(root.files);
  }
  if (!spec.text && (lead > 0 || (images > 0 && images * 5 >= files)))
    return SourceKind::image_folders;
  return texts * 2 > files ? SourceKind::text_folders : SourceKind::tables;
}

FolderListing list_examples(const fs::path& folder, SourceKind kind) {
  std::vector<Root> roots = roots_of({&folder, 1});
  std::vector<std::string> others = remove_strays(roots, kind);
  for (std::string& other : others) other.insert(0, roots.front().folder);
  if (kind == SourceKind::text_folders) refuse_lost_texts(roots.front().files, others, folder);
  return {std::move(roots.front().files), std::move(others)};
}

ExampleFiles find_examples(std::span<const fs::path> given, SourceKind kind, Split split,
                           const std::string& where, PreprocessingRules rules,
                           std::vector<Notice>& notices) {
  const std::string_view noun = kind == SourceKind::image_folders ? "images" : "texts";
  std::vector<Root> roots = roots_of(given);
  // The files that lie in a class folder, whichever way the folders are given.
  std::vector<std::string> inner;
  for (const Root& root : roots) {
    if (kind != SourceKind::text_folders || rules == PreprocessingRules::first) break;
    const bool is_class = roots.size() > 1 && root.is_flat();
    std::ranges::copy_if(root.files, std::back_inserter(inner), [&](const std::string& file) {
      return is_class || root.depth_of(file) > 0;
    });
  }
  std::vector<std::string> strays = remove_strays(roots, kind);
  std::erase_if(roots, [](const Root& root) { return root.files.empty(); });
  if (roots.empty()) {
    refuse_data(where, fmt::format("there are no {} in {}", noun, given.front().string()),
                fmt::format("name a folder that has a folder of {} for each class", noun));
  }
  const bool roots_are_classes =
      std::ranges::any_of(roots, [](const Root& root) { return !root.is_file && root.is_flat(); });
  if (roots_are_classes && roots.size() == 1) {
    refuse_unlabelled(roots.front().folder, kind, split, where);
  }

  ExampleFiles examples;
  Dictionary folders;
  for (Root& root : roots) {
    const bool one_class = root.is_file || roots_are_classes;
    for (std::string& file : root.files) {
      const std::size_t end = file.find('/', root.folder.size() - (one_class ? 1 : 0));
      if (end == std::string::npos) {
        strays.emplace_back(root.below(file));
        continue;
      }
      examples.folder_of.push_back(folders.add(std::string_view(file).substr(0, end)));
      examples.paths.push_back(std::move(file));
    }
    if (!one_class) report_empty_folders(root, folders, noun, notices);
  }
  for (std::int32_t id = 0; id < folders.size(); ++id) examples.folders.emplace_back(folders[id]);
  if (split == Split::train && folders.size() == 1 && roots.front().is_file) {
    refuse_unlabelled(roots.front().folder, kind, split, where);
  }
  if (split == Split::train) refuse_outer_folder(examples, where);
  if (!inner.empty()) refuse_lost_texts(examples.paths, inner, where);
  if (!strays.empty()) {
    notices.push_back(
        {"files_left_out",
         fmt::format("left out {} of `data.{}`, for not being {} in a class folder: {}",
                     pluralize(std::ssize(strays), "file"), name_of(split), noun, excerpts(strays)),
         ""});
  }
  return examples;
}

}  // namespace gpurun
