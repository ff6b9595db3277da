#include <fmt/core.h>

#include "common/core/units.h"
#include "trainer/data/checks/checks.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/strata.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

Preprocessing choose_preprocessing(const DataRequest& request, const Sources& sources,
                                   const fs::path& scratch) {
  if (request.inherited_preprocessing.empty()) return fit_array_shape(request, sources, scratch);
  const std::string where = request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
  if (inherited.of_table()) {
    refuse_key(where, "these weights were trained on a table, and the data is arrays",
               "give the data as a table with the same columns");
  }
  inherited.image.tones.curve.clear();  // It is for image files.
  return inherited;
}

/// Reads the classes of `train`: whole numbers, strings or one-hot rows.
std::vector<std::string> read_classes(ArrayReader& train, std::vector<std::int32_t>& row_classes) {
  constexpr std::int64_t kMostLabelBytes = 16 << 20;
  Dictionary seen;
  std::int64_t label_bytes = 0;
  row_classes.reserve(train.header().rows());
  for (std::int64_t row = 0; row < train.header().rows(); ++row) {
    const std::string label = next_class(train);
    const std::int64_t known = seen.size();
    if (row_classes.emplace_back(seen.add(label)) == known) label_bytes += std::ssize(label);
    if (seen.size() > kMostClasses || label_bytes > kMostLabelBytes) {
      refuse_data(train.name(),
                  fmt::format("the targets are beyond the limit of {} classes, with {} of names",
                              format_count(kMostClasses), format_bytes(kMostLabelBytes)),
                  "for a quantity, set `data.task: regression`");
    }
  }
  std::vector<std::string> classes = Classes(seen.texts()).names();
  const Dictionary ordered(classes);
  for (std::int32_t& id : row_classes) id = ordered.find(seen[id]);
  return classes;
}

/// Reads `train` to its end if it holds classes, and sets that of each row. A regression is left
/// without scaling.
TargetInfo learn_array_targets(ArrayReader& train, std::optional<Task> task,
                               std::vector<std::int32_t>& row_classes) {
  constexpr std::int64_t kMostOutputs = 1 << 20;
  const ArrayHeader& header = train.header();
  if (header.shape.size() > 2 && header.row_values() > 1) {
    refuse_data(train.name(),
                fmt::format("targets have the shape [N] or [N, outputs], and these have {}",
                            header.shape_text()),
                "check that `inputs` and `targets` are not swapped");
  }
  if (header.row_values() > kMostOutputs) {
    refuse_data(train.name(),
                fmt::format("the shape {} is beyond the limit of {} targets in a row",
                            header.shape_text(), format_count(kMostOutputs)),
                "check that the first axis counts the rows");
  }
  const bool real = header.type.kind == ElementType::Kind::real;
  if (task.value_or(real ? Task::regression : Task::classification) == Task::classification) {
    return {.names = {"target"}, .classes = read_classes(train, row_classes)};
  }
  const std::int64_t outputs = header.row_values();
  TargetInfo info{.task = Task::regression,
                  .mean = std::vector(outputs, 0.0),
                  .scale = std::vector(outputs, 1.0)};
  for (std::int64_t i = 0; i < outputs; ++i) {
    info.names.push_back(outputs == 1 ? "target" : fmt::format("target_{}", i));
  }
  return info;
}

std::vector<double> first_targets(ArrayReader&& train) {
  std::vector<double> values(train.header().rows());
  for (double& value : values) value = train.next_numbers().front();
  return values;
}

std::vector<Moments> moments_of(ArrayReader& train, const Holdout& holdout) {
  std::vector<Moments> moments(train.header().row_values());
  for (std::int64_t row = 0; row < train.header().rows(); ++row) {
    const std::span<const double> values = train.next_numbers();
    for (std::size_t i = 0; i < moments.size() && !holdout.held[row]; ++i)
      moments[i].add(values[i]);
  }
  return moments;
}

void require_outputs(const ArrayReader& reader, const TargetInfo& target) {
  if (target.task == Task::classification || reader.header().row_values() == target.outputs())
    return;
  refuse_data(reader.name(),
              fmt::format("the shape is {}, and the training targets have {} in a row",
                          reader.header().shape_text(), pluralize(target.outputs(), "value")),
              "save the targets of all splits alike");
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
  if (preprocessing.array.channels_first) {
    notices.push_back({"channels_first",
                       fmt::format("the inputs are read with their {} first",
                                   pluralize(preprocessing.input.channels, "channel")),
                       ""});
  }
  if (!preprocessing.array.scalings.empty()) {
    notices.push_back({"inputs_scaled",
                       "the inputs are far from a standard range, so each channel is scaled as a "
                       "table's column is",
                       ""});
  }
}

}  // namespace

void prepare_arrays(const DataRequest& request, const Sources& sources, const fs::path& store) {
  for (const SourceSpec& source : sources.by_split) {
    require_regular_file(source.inputs);
    require_regular_file(source.targets);
  }
  const fs::path scratch = store.parent_path();
  Preprocessing preprocessing = choose_preprocessing(request, sources, scratch);
  Dataset dataset;
  RowCounts rows{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const SourceSpec& source = sources.by_split[i];
    if (source.given()) rows[i] = check_split(source, preprocessing, scratch);
  }

  const SourceSpec& train = sources[Split::train];
  const bool current = request.rules != PreprocessingRules::first;
  ArrayReader training_targets(train.targets, scratch);
  std::vector<std::int32_t> row_classes;
  TargetEncoder encoder(learn_array_targets(training_targets, request.spec.task, row_classes));
  const bool regression = encoder.info().task == Task::regression;
  if (current && !request.spec.task) refuse_doubtful_targets(sources, encoder.info(), scratch);
  if (regression && stratifies_numbers(request)) {
    row_classes = strata_by_rank(first_targets(ArrayReader(train.targets, scratch)),
                                 request.spec.validation.folds);
  }
  const auto hashes = [&] {
    ArrayReader inputs(train.inputs, scratch);
    return hash_rows(inputs);
  };
  const Holdout holdout = choose_holdout(
      request, {.rows = rows[0], .classes = row_classes, .hash_inputs = hashes}, dataset);
  if (current && regression) encoder.fit(moments_of(training_targets, holdout));
  if (current && request.inherited_preprocessing.empty())
    fit_array_scalings(train.inputs, scratch, holdout, preprocessing);
  dataset.target = encoder.info();
  dataset.target.positive = positive_class(dataset.target, row_classes, request.rules);
  report_reading(preprocessing, dataset.notices);

  const RowCounts counts = {rows[0] - holdout.count, rows[1] + holdout.count, rows[2]};
  StoreWriter writer = begin_store(store, preprocessing, counts, dataset);
  for (const Split split : kSplits) {
    if (!sources[split].given()) continue;
    ArrayReader inputs(sources[split].inputs, scratch);
    ArrayReader targets(sources[split].targets, scratch);
    check_array_inputs(inputs, preprocessing);
    require_outputs(targets, dataset.target);
    for (std::int64_t row = 0; row < rows[static_cast<std::size_t>(split)]; ++row) {
      const auto record = writer.add_row(split == Split::train ? holdout.split_of(row) : split);
      encode_array_row(inputs, preprocessing, record.input);
      if (current || !regression) {
        encoder.encode(targets, record.target);
        continue;
      }
      // By the first rules, a regression's targets keep their values, however large.
      for (std::size_t i = 0; const double value : targets.next_numbers())
        put_value(record.target, i++, static_cast<float>(value));
    }
    encoder.report_matches(name_of(split), dataset.notices);
  }
  writer.finish(dataset);
}

}  // namespace gpurun
