#include "trainer/data/encoders/targets.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "trainer/data/encoders/labels.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {

Classes::Classes(std::vector<std::string> labels) : names_(std::move(labels)) {
  std::ranges::sort(names_);
  const bool numeric = std::ranges::all_of(
      names_, [](const std::string& name) { return parse_number(name).has_value(); });
  if (numeric) {
    std::ranges::stable_sort(names_, [](const std::string& a, const std::string& b) {
      return parse_number(a) < parse_number(b);
    });
  }
  by_spelling_ = {names_, false};
}

std::optional<std::int32_t> Classes::find(std::string_view label) const {
  const std::int32_t id = by_spelling_.find(label, !parse_number(label));
  if (id == Dictionary::kAbsent) return std::nullopt;
  return id;
}

std::optional<std::int32_t> Classes::match(std::string_view label) {
  if (const auto id = find(label)) return id;
  if (const auto known = matched_.find(label); known != matched_.end()) return known->second;
  const std::int32_t id = by_spelling_.find(label);
  if (id == Dictionary::kAbsent) return std::nullopt;
  matched_.emplace(label, id);
  return id;
}

void Classes::refuse_label(std::string where, std::string_view label) const {
  refuse_data(std::move(where),
              fmt::format("the label {} is not a class of the training data, which has {}",
                          excerpt(label), excerpts(names_)),
              "correct the label, remove the row, or add training rows of this class");
}

void Classes::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (matched_.empty()) return;
  constexpr int kShown = 6;
  std::string pairs;
  int count = 0;
  for (const auto& [label, id] : matched_) {
    if (++count > kShown) break;
    pairs += fmt::format("{}{} as {}", count > 1 ? ", " : "", excerpt(label), excerpt(names_[id]));
  }
  notices.push_back({"labels_matched",
                     fmt::format("the {} labels were matched to the classes without regard to "
                                 "case or a final full stop: {}{}",
                                 source, pairs, count > kShown ? ", ..." : ""),
                     ""});
  matched_.clear();
}

TargetEncoder::TargetEncoder(TargetInfo info) : info_(std::move(info)), classes_(info_.classes) {
  const Dictionary by_output(info_.classes);
  for (const std::string& name : classes_.names()) outputs_.push_back(by_output.find(name));
}

void TargetEncoder::fit(std::span<const Moments> outputs) {
  info_.mean.clear();
  info_.scale.clear();
  for (const Moments& moments : outputs) {
    info_.mean.push_back(moments.mean());
    info_.scale.push_back(moments.scale());
  }
}

void TargetEncoder::bind(TargetColumns columns, const Dialect& dialect, PreprocessingRules rules) {
  table_ = std::move(columns);
  readers_.clear();
  if (info_.task == Task::multilabel) {
    table_.of_numbers = false;
    return;
  }
  for (std::size_t i = 0; i < table_.columns.size(); ++i) {
    readers_.emplace_back(info_.names[i], table_.columns[i], table_.missing[i], &dialect, rules);
  }
}

bool TargetEncoder::is_missing(const TableRows& row) const {
  for (std::size_t i = 0; i < table_.columns.size(); ++i) {
    const std::string_view cell = row[table_.columns[i]];
    if (cell.empty() && !info_.separator.empty()) continue;
    const MissingValues& missing = table_.missing[i];
    if (table_.of_numbers ? missing.has_among_numbers(cell) : missing.has(cell)) return true;
  }
  return false;
}

void TargetEncoder::refuse_labels(const std::function<std::string()>& where) const {
  if (info_.task != Task::multilabel) return;
  refuse_data(where(), "the model gives a row several labels, and only a table can hold those",
              fmt::format("give a table with the inputs and {}", excerpts(info_.names)));
}

void TargetEncoder::encode_labels(const TableRows& row, std::span<std::byte> target) {
  if (info_.separator.empty()) {
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      const std::optional<bool> yes = parse_yes_or_no(row[table_.columns[i]]);
      if (!yes)
        refuse_yes_or_no(row.where(table_.columns[i]), info_.names[i], row[table_.columns[i]]);
      put_value(target, i, *yes ? 1.0F : 0.0F);
    }
    return;
  }
  std::ranges::fill(target, std::byte{});
  for (const std::string& label :
       split_labels(row[table_.columns.front()], info_.separator.front())) {
    const std::optional<std::int32_t> id = classes_.match(label);
    if (!id) classes_.refuse_label(row.where(table_.columns.front()), label);
    put_value(target, outputs_[*id], 1.0F);
  }
}

void TargetEncoder::encode(std::string_view label, const std::function<std::string()>& where,
                           std::span<std::byte> target) {
  refuse_labels(where);
  const std::optional<std::int32_t> id = classes_.match(label);
  if (!id) classes_.refuse_label(where(), label);
  put_value(target, 0, outputs_[*id]);
}

void TargetEncoder::encode(const TableRows& row, std::span<std::byte> target) {
  if (info_.task == Task::multilabel) {
    encode_labels(row, target);
    return;
  }
  for (std::size_t i = 0; i < table_.columns.size(); ++i) {
    std::string_view cell = row[table_.columns[i]];
    NumberReader& reader = readers_[i];
    if (info_.task == Task::regression) {
      const double value = reader.read(row, info_.mean[i], kTargetReach * info_.scale[i]);
      if (std::isnan(value))
        refuse_number(row.where(table_.columns[i]), info_.names[i], cell, false);
      put_value(target, i, encode(i, value));
      continue;
    }
    if (table_.of_numbers && !classes_.match(cell)) {
      reader.enter(row.file());
      const double value = reader.read(cell, row.line());
      if (!std::isnan(value) && table_.by_value.contains(value)) cell = table_.by_value.at(value);
    }
    const auto where = [&] { return row.where(table_.columns[i]); };
    encode(cell, where, target);
  }
}

void TargetEncoder::encode(ArrayReader& array, std::span<std::byte> target) {
  const auto where = [&] { return array.where(); };
  refuse_labels(where);
  if (info_.task == Task::classification) {
    encode(next_class(array), where, target);
    return;
  }
  const std::span<const double> values = array.next_numbers();
  for (std::size_t i = 0; i < values.size(); ++i) put_value(target, i, encode(i, values[i]));
}

std::string export_targets(onnx::Writer& graph, const TargetInfo& target,
                           const std::string& outputs) {
  if (target.task == Task::classification) return graph.node("Softmax", {outputs});
  if (target.task == Task::multilabel) return graph.node("Sigmoid", {outputs});
  // A float has too few digits for a large mean beside a small spread.
  const std::string spread =
      graph.node("Mul", {graph.cast(outputs, onnx::Type::float64), graph.doubles(target.scale)});
  return graph.node("Add", {spread, graph.doubles(target.mean)});
}

void require_row_for_each(const ArrayReader& targets, std::int64_t rows,
                          const std::string& inputs) {
  if (targets.header().rows() == rows) return;
  refuse_data(
      targets.name(),
      fmt::format("there are {} of targets for the {} of inputs in {}",
                  pluralize(targets.header().rows(), "row"), pluralize(rows, "row"), inputs),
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

}  // namespace gpurun
