#include "trainer/data/arrays/prepare_arrays.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "trainer/data/arrays/array_copies.h"
#include "trainer/data/arrays/array_inputs.h"
#include "trainer/data/arrays/array_scaling.h"
#include "trainer/data/arrays/array_targets.h"
#include "trainer/data/arrays/channel_axis.h"
#include "trainer/data/arrays/doubtful_targets.h"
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
    inherited.tones.curve.clear();  // It is for image files.
    return inherited;
  }
  ArrayReader inputs(sources[Split::train].inputs, scratch);
  const bool channels_first =
      request.rules != Rules::first && has_channels_first(inputs, request.first_layer);
  Preprocessing chosen{.input = input_shape_of(inputs, request.first_layer, channels_first),
                       .channels_first = channels_first,
                       .rules = request.rules};
  if (chosen.input.kind == ShapeKind::tokens) {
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

void refuse_doubtful_targets(const Sources& sources, const TargetInfo& target,
                             const fs::path& scratch) {
  for (const Split split : kSplits) {
    // A scored label that is no class is refused in any case.
    if (!sources[split].given() || (split != Split::train && !target.classes.empty())) continue;
    ArrayReader targets(sources[split].targets, scratch);
    if (split != Split::train && targets.header().row_values() != target.outputs()) continue;
    refuse_missing_codes(targets);
    refuse_amounts(targets, target.classes);
  }
}

void report_reading(const Preprocessing& preprocessing, std::vector<Notice>& notices) {
  if (preprocessing.channels_first) {
    notices.push_back({"channels_first",
                       fmt::format("the inputs are read with their {} first",
                                   counted(preprocessing.input.channels, "channel")),
                       ""});
  }
  if (!preprocessing.scalings.empty()) {
    notices.push_back({"inputs_scaled",
                       "the inputs are far from a standard range, so each channel is scaled as a "
                       "table's column is",
                       ""});
  }
}

}  // namespace

void prepare_arrays(const DataRequest& request, const Sources& sources, const fs::path& store) {
  refuse_table_keys(request, SourceKind::arrays);
  for (const SourceSpec& source : sources.by_split) {
    require_regular_file(source.inputs);
    require_regular_file(source.targets);
  }
  const fs::path scratch = store.parent_path();
  Preprocessing preprocessing = choose_preprocessing(request, sources, scratch);
  Dataset dataset{.input = preprocessing.input};
  RowCounts rows{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const SourceSpec& source = sources.by_split[i];
    if (source.given()) rows[i] = check_split(source, preprocessing, scratch);
  }

  const SourceSpec& train = sources[Split::train];
  const bool current = request.rules != Rules::first;
  ArrayReader training_targets(train.targets, scratch);
  ArrayTargets encoder(training_targets, request.spec.task);
  if (current && !request.spec.task) refuse_doubtful_targets(sources, encoder.info(), scratch);
  const auto hashes = [&] {
    ArrayReader inputs(train.inputs, scratch);
    return hash_rows(inputs);
  };
  const Holdout holdout = choose_holdout(
      request, {.rows = rows[0], .classes = encoder.row_classes(), .hash_inputs = hashes},
      dataset.notices);
  if (current) encoder.fit(training_targets, holdout);
  if (current && request.inherited_preprocessing.empty())
    scale_if_needed(train.inputs, scratch, holdout, preprocessing);
  dataset.target = encoder.info();
  dataset.preprocessing = write_preprocessing(preprocessing);
  report_reading(preprocessing, dataset.notices);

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
