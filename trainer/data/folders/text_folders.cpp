#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/folders/folder_targets.h"
#include "trainer/data/folders/prepare_folders.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/problem_list.h"
#include "trainer/data/refuse.h"
#include "trainer/data/text/text_file.h"
#include "trainer/data/text/tokens.h"

namespace gpurun {
namespace {

/// The model also takes a table with a column of this name.
constexpr const char* kColumn = "text";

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
  problems.refuse_any();
}

Preprocessing inherit_text(const DataRequest& request, Dataset& dataset) {
  const std::string where = request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
  if (!inherited.text) {
    refuse_key(where, "these weights were not trained on text, and the data is folders of texts",
               "train without `model.weights`");
  }
  if (request.spec.text) {
    dataset.notices.push_back(
        {"preprocessing_inherited",
         "the texts are prepared as for the starting weights, whatever `data.text` says",
         "train without `model.weights`"});
  }
  return inherited;
}

Preprocessing fit_text(const DataRequest& request, std::vector<FolderRow> rows, Dataset& dataset) {
  TextFitter fitter(request.spec.text.value_or(TextSpec{}), request.rules);
  std::erase_if(rows, [](const FolderRow& row) { return row.split != Split::train; });
  read_texts(request, rows, "counting tokens",
             [&](const FolderRow&, const std::string& text) { fitter.add(text); });
  if (fitter.saw_no_token()) {
    refuse_data(request.places.of("data.train"), "all training texts are empty", "check the files");
  }
  TextFeature text = fitter.settle(dataset);
  text.column = kColumn;
  return text_preprocessing(std::move(text), {kColumn}, request.rules);
}

}  // namespace

void prepare_text_folders(const DataRequest& request, const Sources& sources,
                          const std::filesystem::path& store) {
  Dataset dataset;
  const FolderRows labelled = label_examples(request, sources, dataset);
  Preprocessing preprocessing = request.inherited_preprocessing.empty()
                                    ? fit_text(request, labelled.rows, dataset)
                                    : inherit_text(request, dataset);
  if (const auto& encoding = request.spec.encoding) {
    const bool kept = request.rules != Rules::first || !folded(*encoding).starts_with("utf");
    if (kept) preprocessing.dialect.encoding = *encoding;
  }
  dataset.input = preprocessing.input;
  dataset.preprocessing = write_preprocessing(preprocessing);
  const TextEncoder encoder(*preprocessing.text, preprocessing.rules);
  StoreWriter writer(store, preprocessing.format(), labelled.counts);
  read_texts(request, labelled.rows, "reading texts",
             [&](const FolderRow& row, const std::string& text) {
               const StoreWriter::Row record = writer.add_row(row.split);
               encoder.encode(text, record.input);
               put_value(record.target, 0, row.label);
             });
  writer.finish(dataset);
}

}  // namespace gpurun
