#include "trainer/data/arrays/array_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "trainer/core/units.h"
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

ArrayTargets::ArrayTargets(ArrayReader& train, std::optional<Task> task,
                           std::vector<Notice>& warnings) {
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
    learn_outputs(train, warnings);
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

void ArrayTargets::learn_outputs(ArrayReader& train, std::vector<Notice>& warnings) {
  double total = 0;
  for (std::int64_t row = 0; row < train.header().rows(); ++row) {
    for (const double value : train.next_numbers()) total += std::abs(value);
  }
  const std::int64_t outputs = train.header().row_values();
  for (std::int64_t i = 0; i < outputs; ++i) {
    info_.names.push_back(outputs == 1 ? "target" : fmt::format("target_{}", i));
  }
  info_.mean.assign(outputs, 0);
  info_.scale.assign(outputs, 1);
  const double typical = total / static_cast<double>(train.header().rows() * outputs);
  if (typical > 100) {
    warnings.push_back({"large_targets",
                        fmt::format("the targets average {:.3g} in size, and arrays are used as "
                                    "they are, so training will be slow to reach them",
                                    typical),
                        "standardise the targets before saving them"});
  }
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
    put_value(target, index++, static_cast<float>(value));
  }
}

void ArrayTargets::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (classes_) classes_->report_matches(source, notices);
}

}  // namespace gpurun
