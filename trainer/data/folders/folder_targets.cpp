#include "trainer/data/folders/folder_targets.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/classes.h"
#include "trainer/data/folders/file_hashes.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table_keys.h"

namespace gpurun {
namespace {

/// A model keeps its classes' names as UTF-8, in which all other bytes look alike.
void require_distinct_as_text(const std::set<std::string>& names, const std::string& where) {
  std::map<std::string, std::string_view> by_text;
  for (const std::string& name : names) {
    std::string text = name;
    for (std::size_t at = 0; (at = find_non_text(text)) != std::string::npos;) text[at] = '/';
    if (text == name) continue;
    const auto [other, fresh] = by_text.emplace(text, name);
    if (fresh) continue;
    refuse_data(where,
                fmt::format("the class folders {} and {} differ only in bytes that are not UTF-8",
                            excerpt(other->second), excerpt(name)),
                "rename them; convmv converts names from another encoding");
  }
}

Classes classes_of(const Examples& train, const DataRequest& request) {
  std::set<std::string> names;
  for (const std::filesystem::path& folder : train.folders) names.insert(folder.filename());
  if (std::ssize(names) > kMostClasses) {
    refuse_data(request.places.of("data.train"),
                fmt::format("there are more than {} class folders", format_count(kMostClasses)),
                "check that each subfolder is a class");
  }
  require_distinct_as_text(names, request.places.of("data.train"));
  return Classes({names.begin(), names.end()});
}

std::vector<std::int32_t> labels_of(const Examples& examples, Classes& classes) {
  std::vector<std::int32_t> by_folder;
  for (const std::filesystem::path& folder : examples.folders) {
    const auto id = classes.match(folder.filename().native());
    if (!id) {
      refuse_data(folder.string(),
                  fmt::format("{} is not a class of the training data, which has {}",
                              excerpt(folder.filename().native()), excerpts(classes.names())),
                  "rename or remove this folder, or add a training folder of this class");
    }
    by_folder.push_back(*id);
  }
  std::vector<std::int32_t> labels;
  labels.reserve(examples.paths.size());
  for (const std::int32_t folder : examples.folder_of) labels.push_back(by_folder[folder]);
  return labels;
}

/// How far into its class each file is. The last files of all would be of a single class.
std::vector<double> places_in_class(const std::vector<std::int32_t>& labels, std::size_t classes) {
  std::vector<double> sizes(classes);
  std::vector<double> places;
  places.reserve(labels.size());
  for (const std::int32_t label : labels) places.push_back(sizes[label]++);
  for (std::size_t i = 0; i < labels.size(); ++i) places[i] /= sizes[labels[i]];
  return places;
}

}  // namespace

FolderRows label_examples(const DataRequest& request, const Sources& sources, Dataset& dataset) {
  refuse_table_keys(request, sources.kind);
  if (request.spec.task == Task::regression) {
    refuse_key(request.places.of("data.task"), "folders give classes, not numbers",
               "remove it, or give the data as a table with a column of numbers as its target");
  }
  Classes classes = classes_of(sources.examples.front(), request);
  dataset.target = {.task = Task::classification, .names = {"class"}, .classes = classes.names()};

  FolderRows result;
  for (const Split split : kSplits) {
    const Examples& examples = sources.examples[static_cast<std::size_t>(split)];
    const std::vector<std::int32_t> labels = labels_of(examples, classes);
    classes.report_matches(name_of(split), dataset.notices);
    Holdout holdout;
    if (split == Split::train) {
      const std::vector<double> places = places_in_class(labels, classes.names().size());
      const auto hashes = [&] { return hash_files(examples.paths, sources.kind, request); };
      holdout =
          choose_holdout(request, {std::ssize(labels), labels, places, hashes}, dataset.notices);
    }
    for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
      const Split goal = split == Split::train ? holdout.split_of(i) : split;
      result.rows.push_back({&examples.paths[i], goal, labels[i]});
      ++result.counts[static_cast<std::size_t>(goal)];
    }
  }
  return result;
}

}  // namespace gpurun
