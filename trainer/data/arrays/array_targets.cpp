#include "trainer/data/arrays/array_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "trainer/data/moments.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"

namespace gpurun {

constexpr std::int64_t kMostOutputs = 1 << 20;
constexpr std::int64_t kMostLabelBytes = 16 << 20;

void require_row_for_each(const ArrayReader& targets, std::int64_t rows,
                          const std::string& inputs) {
  if (targets.header().rows() == rows) return;
  refuse_data(targets.name(),
              fmt::format("there are {} of targets for the {} of inputs in {}",
                          counted(targets.header().rows(), "row"), counted(rows, "row"), inputs),
              "name two files that belong together, with the rows along the first axis");
}

std::string next_class(ArrayReader& reader) {
  if (reader.header().row_values() == 1) return reader.next_label();
  const std::span<const double> row = reader.next_numbers();
  const auto one = std::ranges::find(row, 1.0);
  if (one == row.end() || std::count(row.begin(), row.end(), 0.0) != std::ssize(row) - 1) {
    refuse_data(
        reader.where(),
        fmt::format("this row has {} values and is not one-hot, so it names no class", row.size()),
        "save one class for each row, or set `data.task: regression`");
  }
  return std::to_string(one - row.begin());
}

ArrayTargets::ArrayTargets(ArrayReader& train, std::optional<Task> task) {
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
  info_.task = task.value_or(real ? Task::regression : Task::classification);
  if (info_.task == Task::regression) {
    learn_outputs(header);
  } else {
    learn_classes(train);
  }
}

void ArrayTargets::learn_classes(ArrayReader& train) {
  Dictionary seen;
  std::int64_t label_bytes = 0;
  row_classes_.reserve(train.header().rows());
  for (std::int64_t row = 0; row < train.header().rows(); ++row) {
    const std::string label = next_class(train);
    const std::int64_t known = seen.size();
    if (row_classes_.emplace_back(seen.add(label)) == known) label_bytes += std::ssize(label);
    if (seen.size() > kMostClasses || label_bytes > kMostLabelBytes) {
      refuse_data(train.name(),
                  fmt::format("the targets are beyond the limit of {} classes, with {} of names",
                              format_count(kMostClasses), format_bytes(kMostLabelBytes)),
                  "for a quantity, set `data.task: regression`");
    }
  }
  std::vector<std::string> labels(seen.size());
  for (std::int32_t id = 0; id < seen.size(); ++id) labels[id] = seen[id];
  info_.names = {"target"};
  info_.classes = classes_.emplace(std::move(labels)).names();
  const Dictionary ordered(info_.classes);
  for (std::int32_t& id : row_classes_) id = ordered.find(seen[id]);
}

void ArrayTargets::learn_outputs(const ArrayHeader& header) {
  const std::int64_t outputs = header.row_values();
  for (std::int64_t i = 0; i < outputs; ++i) {
    info_.names.push_back(outputs == 1 ? "target" : fmt::format("target_{}", i));
  }
  info_.mean.assign(outputs, 0);
  info_.scale.assign(outputs, 1);
}

void ArrayTargets::fit(ArrayReader& train, const Holdout& holdout) {
  if (classes_) return;
  std::vector<Moments> moments(info_.mean.size());
  for (std::int64_t row = 0; row < train.header().rows(); ++row) {
    const std::span<const double> values = train.next_numbers();
    for (std::size_t i = 0; i < moments.size() && !holdout.held[row]; ++i)
      moments[i].add(values[i]);
  }
  for (std::size_t i = 0; i < moments.size(); ++i) {
    info_.mean[i] = moments[i].mean();
    info_.scale[i] = moments[i].scale();
  }
  is_fitted_ = true;
}

void ArrayTargets::check(const ArrayReader& reader) const {
  if (classes_ || reader.header().row_values() == info_.outputs()) return;
  refuse_data(reader.name(),
              fmt::format("the shape is {}, and the training targets have {} in a row",
                          reader.header().shape_text(), counted(info_.outputs(), "value")),
              "save the targets of all splits alike");
}

void ArrayTargets::encode_next(ArrayReader& reader, std::span<std::byte> target) {
  if (classes_) {
    const std::string label = next_class(reader);
    const auto id = classes_->match(label);
    if (!id) classes_->refuse_label(reader.where(), label);
    put_value(target, 0, *id);
    return;
  }
  std::size_t index = 0;
  for (const double value : reader.next_numbers()) {
    put_value(target, index,
              is_fitted_ ? standardise(value, info_.mean[index], info_.scale[index])
                         : static_cast<float>(value));
    ++index;
  }
}

void ArrayTargets::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (classes_) classes_->report_matches(source, notices);
}

}  // namespace gpurun
