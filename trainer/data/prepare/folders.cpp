#include <fmt/core.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/bag_fitter.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/prepare/image_writer.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/strata.h"
#include "trainer/data/prepare/subword_writer.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// One file in a class folder, as a row of the store.
struct FolderRow {
  const std::string* path = nullptr;
  Split split = Split::train;
  std::int32_t label = 0;
};

/// All rows of a store of class folders.
struct FolderRows {
  std::vector<FolderRow> rows;  ///< The files of `data.train`, then of the other splits.
  RowCounts counts{};
};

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

Classes classes_of(const ExampleFiles& train, const DataRequest& request) {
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

std::vector<std::int32_t> labels_of(const ExampleFiles& examples, Classes& classes) {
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

/// Takes the classes from the names of the training folders, and chooses the validation rows. Sets
/// the target of `dataset`.
FolderRows label_examples(const DataRequest& request, const Sources& sources, Dataset& dataset) {
  if (request.spec.task == Task::regression) {
    refuse_key(request.places.of("data.task"), "folders give classes, not numbers",
               "remove it, or give the data as a table with a column of numbers as its target");
  }
  Classes classes = classes_of(sources.examples.front(), request);
  dataset.target = {.task = Task::classification, .names = {"class"}, .classes = classes.names()};

  FolderRows result;
  for (const Split split : kSplits) {
    const ExampleFiles& examples = sources.examples[static_cast<std::size_t>(split)];
    const std::vector<std::int32_t> labels = labels_of(examples, classes);
    classes.report_matches(name_of(split), dataset.notices);
    Holdout holdout;
    if (split == Split::train) {
      const std::vector<double> places = places_in_class(labels, classes.names().size());
      const auto hashes = [&] { return hash_files(examples.paths, sources.kind, request); };
      holdout = choose_holdout(request, {std::ssize(labels), labels, places, hashes}, dataset);
      dataset.target.positive = positive_class(dataset.target, labels, request.rules);
    }
    for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
      const Split goal = split == Split::train ? holdout.split_of(i) : split;
      result.rows.push_back({&examples.paths[i], goal, labels[i]});
      ++result.counts[static_cast<std::size_t>(goal)];
    }
  }
  return result;
}

/// The model also takes a table with a column of this name.
constexpr const char* kTextColumn = "text";

/// Calls `visit(row, text)` for each file. Those that cannot be read are refused together.
template <typename Visit>
void read_texts(const DataRequest& request, const std::vector<FolderRow>& rows,
                std::string_view activity, Visit visit) {
  ProblemList problems;
  std::int64_t done = 0;
  for (const FolderRow& row : rows) {
    std::optional<std::string> text;
    try {
      text = read_text_file(*row.path, request.spec.encoding.value_or(""));
    } catch (const Error& error) {
      problems.add(error.diagnoses().front());
    }
    if (text) visit(row, *text);
    if (request.context.progressed)
      request.context.progressed({activity, ++done, std::ssize(rows)});
  }
  problems.throw_if_any();
}

Preprocessing inherit_text(const DataRequest& request, Dataset& dataset) {
  const std::string where = request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
  if (!inherited.of_text()) {
    refuse_key(where,
               "these weights were not trained on text alone, and the data is folders of texts",
               "train without `model.weights`");
  }
  if (inherited.subwords && inherited.subwords->takes_pairs()) {
    refuse_key(where, "these weights were trained on pairs of texts, and each file is one text",
               "give the data as a table with the columns " + excerpts(inherited.input_columns()));
  }
  if (request.spec.text) {
    dataset.notices.push_back(
        {"preprocessing_inherited",
         "the texts are prepared as for the starting weights, whatever `data.text` says",
         "train without `model.weights`"});
  }
  return inherited;
}

Preprocessing fit_texts(const DataRequest& request, std::vector<FolderRow> rows, Dataset& dataset) {
  if (request.pretrained) {
    return text_preprocessing(SubwordEncoder(request, {{kTextColumn}}, dataset), {kTextColumn});
  }
  std::erase_if(rows, [](const FolderRow& row) { return row.split != Split::train; });
  if (takes_text_as_bag(request)) {
    BagFitter terms(std::ssize(rows), 1);
    read_texts(request, rows, "counting terms",
               [&](const FolderRow&, const std::string& text) { terms.add(text); });
    const BagEncoder bag = BagFitter::finish({&terms, 1}).front();
    if (!bag.counts.empty())
      return feature_preprocessing({{kTextColumn, {}, bag}}, {kTextColumn}, request.rules);
  }
  TextFitter fitter(request.spec.text.value_or(TextSpec{}), request.rules);
  read_texts(request, rows, "counting tokens",
             [&](const FolderRow&, const std::string& text) { fitter.add(text); });
  if (fitter.saw_no_token()) {
    refuse_data(request.places.of("data.train"), "all training texts are empty", "check the files");
  }
  TextEncoder text = fitter.finish(dataset);
  text.column = kTextColumn;
  return text_preprocessing(std::move(text), {kTextColumn});
}

}  // namespace

void prepare_image_folders(const DataRequest& request, const Sources& sources,
                           const std::filesystem::path& store) {
  Dataset dataset;
  const FolderRows labelled = label_examples(request, sources, dataset);
  const Preprocessing preprocessing =
      fit_images(request, sources.examples.front().paths, "", dataset);
  ImageWriter writer(store, preprocessing, labelled.counts, request.context, dataset);
  for (const FolderRow& row : labelled.rows) {
    put_value(writer.add(*row.path, row.split), 0, row.label);
  }
  writer.finish(dataset);
}

void prepare_text_folders(const DataRequest& request, const Sources& sources,
                          const std::filesystem::path& store) {
  Dataset dataset;
  const FolderRows labelled = label_examples(request, sources, dataset);
  Preprocessing preprocessing = request.inherited_preprocessing.empty()
                                    ? fit_texts(request, labelled.rows, dataset)
                                    : inherit_text(request, dataset);
  if (const auto& encoding = request.spec.encoding) {
    const bool kept =
        request.rules != PreprocessingRules::first || !folded(*encoding).starts_with("utf");
    if (kept) preprocessing.dialect.encoding = *encoding;
  }
  if (preprocessing.subwords) {
    SubwordWriter writer(store, preprocessing, labelled.counts, request, dataset);
    read_texts(request, labelled.rows, "reading texts",
               [&](const FolderRow& row, std::string_view text) {
                 put_value(writer.add({&text, 1}, *row.path, row.split), 0, row.label);
               });
    writer.finish(dataset);
    return;
  }
  StoreWriter writer = begin_store(store, preprocessing, labelled.counts, dataset);
  read_texts(request, labelled.rows, "reading texts",
             [&](const FolderRow& row, const std::string& text) {
               const StoreWriter::Row record = writer.add_row(row.split);
               preprocessing.encode_text(text, *row.path, record.input);
               put_value(record.target, 0, row.label);
             });
  writer.finish(dataset);
}

}  // namespace gpurun
