#include "trainer/data/arrays/prepare_arrays.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "trainer/data/arrays/array_inputs.h"
#include "trainer/data/arrays/array_targets.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/store_file.h"
#include "trainer/data/table_keys.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::int64_t vocabulary_of(const Sources& sources, const fs::path& scratch) {
  std::int32_t largest = 0;
  for (const SourceSpec& source : sources.by_split) {
    if (!source.given()) continue;
    ArrayReader inputs(source.inputs, scratch);
    for (std::int64_t row = 0; row < inputs.header().rows(); ++row) {
      for (const double value : inputs.next_numbers()) {
        largest = std::max(largest, token_id(inputs, value, kLargestVocabulary));
      }
    }
  }
  return largest + 1;
}

Preprocessing choose_preprocessing(const DataRequest& request, const Sources& sources,
                                   const fs::path& scratch) {
  if (!request.inherited_preprocessing.empty()) {
    const std::string where = request.places.of("model.weights");
    Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
    if (inherited.of_table()) {
      refuse_key(where, "these weights were trained on a table, and the data is arrays",
                 "give the data as a table with the same columns");
    }
    return inherited;
  }
  const ArrayReader inputs(sources[Split::train].inputs, scratch);
  Preprocessing chosen{.input = input_shape_of(inputs, request.first_layer)};
  if (chosen.input.kind == InputKind::tokens) {
    chosen.input.vocabulary = vocabulary_of(sources, scratch);
    chosen.encoding = token_encoding(chosen.input.vocabulary);
  } else if (inputs.header().type.is_uint8()) {
    chosen.encoding = Encoding::pixels;
  }
  return chosen;
}

/// Checks the headers of one split, and returns its rows.
std::int64_t check_split(const SourceSpec& source, const Preprocessing& preprocessing,
                         const fs::path& scratch) {
  const ArrayReader inputs(source.inputs, scratch);
  const ArrayReader targets(source.targets, scratch);
  require_row_for_each(targets, inputs.header().rows(), inputs.name());
  check_array_inputs(inputs, preprocessing);
  return inputs.header().rows();
}

void warn_about_axes(const InputShape& input, std::vector<Notice>& warnings) {
  if (input.kind != InputKind::image || input.height > 4 || input.channels <= 4) return;
  warnings.push_back({"channels_first",
                      fmt::format("the inputs are read as images of {} x {} with {} channels",
                                  input.height, input.width, input.channels),
                      "if the channels come first, save the array after .transpose(0, 2, 3, 1)"});
}

}  // namespace

void prepare_arrays(const DataRequest& request, const Sources& sources, const fs::path& store) {
  refuse_table_keys(request, SourceKind::arrays);
  for (const SourceSpec& source : sources.by_split) {
    require_regular_file(source.inputs);
    require_regular_file(source.targets);
  }
  const fs::path scratch = store.parent_path();
  const Preprocessing preprocessing = choose_preprocessing(request, sources, scratch);
  Dataset dataset{.input = preprocessing.input,
                  .preprocessing = write_preprocessing(preprocessing)};
  warn_about_axes(dataset.input, dataset.warnings);
  RowCounts rows{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const SourceSpec& source = sources.by_split[i];
    if (source.given()) rows[i] = check_split(source, preprocessing, scratch);
  }

  ArrayReader training_targets(sources[Split::train].targets, scratch);
  ArrayTargets encoder(training_targets, request.spec.task, dataset.warnings);
  dataset.target = encoder.info();
  const Holdout holdout =
      choose_holdout(request, {.rows = rows[0], .classes = encoder.row_classes()}, dataset.notices);

  RecordFormat format = preprocessing.format();
  format.targets = std::ssize(dataset.target.names);
  StoreWriter writer(store, format, {rows[0] - holdout.count, rows[1] + holdout.count, rows[2]});
  for (const Split split : kSplits) {
    if (!sources[split].given()) continue;
    ArrayReader inputs(sources[split].inputs, scratch);
    ArrayReader targets(sources[split].targets, scratch);
    check_array_inputs(inputs, preprocessing);
    encoder.check(targets);
    for (std::int64_t row = 0; row < rows[static_cast<std::size_t>(split)]; ++row) {
      const auto record = writer.add_row(split == Split::train ? holdout.split_of(row) : split);
      encode_next_input(inputs, preprocessing, record.input);
      encoder.encode_next(targets, record.target);
    }
    encoder.report_matches(name_of(split), dataset.notices);
  }
  writer.finish(dataset);
}

}  // namespace gpurun
