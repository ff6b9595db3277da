#include "trainer/predict/input/labels.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/data/table/moments.h"
#include "trainer/data/table/numbers.h"
#include "trainer/data/text/folding.h"

namespace gpurun {
namespace {

template <typename Value>
void append_bytes(Value value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Labels::Labels(const ModelCard& card, const DataSpec& declared) : target_(card.target) {
  for (std::size_t i = 0; i < target_.names.size(); ++i) {
    std::vector<std::string> values = declared.missing;
    const auto add = [&](const std::vector<std::string>& more) {
      values.insert(values.end(), more.begin(), more.end());
    };
    if (i < card.scoring.missing.size()) add(card.scoring.missing[i]);
    for (const auto& [name, more] : declared.missing_by_column) {
      if (folded(name) == folded(target_.names[i])) add(more);
    }
    missing_.emplace_back(std::move(values));
  }
  if (target_.task == Task::regression) return;
  const Dictionary by_output(target_.classes);
  for (const std::string& name : classes_.emplace(target_.classes).names()) {
    outputs_.push_back(by_output.find(name));
    of_numbers_ = of_numbers_ && (parse_number(name) || is_styled_number(name));
  }
}

void Labels::open_table(std::span<const std::size_t> columns, const Dialect& usual) {
  columns_.assign(columns.begin(), columns.end());
  readers_.clear();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    readers_.emplace_back(target_.names[i], columns[i], missing_[i], &usual);
  }
}

bool Labels::is_missing(std::size_t column, std::string_view cell) const {
  const MissingValues& missing = missing_.at(column);
  if (missing.has(cell)) return true;
  if (!of_numbers_ || parse_number(cell)) return false;
  const std::optional<StyledNumber> styled = parse_styled(cell);
  if (!styled) return is_missing_word(cell);
  return missing.has(cell, styled->by_point) || missing.has(cell, styled->by_comma);
}

void Labels::append(std::string_view label, const Where& where, std::string& target) {
  if (!classes_) refuse_number(where(), target_.names.front(), label, false);
  const std::optional<std::int32_t> id = classes_->match(label);
  if (!id) classes_->refuse_label(where(), label);
  append_bytes(outputs_[static_cast<std::size_t>(*id)], target);
}

void Labels::append(std::size_t column, const TableRows& row, std::string& target) {
  const std::string_view cell = row[columns_[column]];
  if (!classes_) {
    const double number = readers_[column].read(row);
    if (std::isnan(number)) refuse_number(row.where(), target_.names[column], cell, false);
    append(column, number, target);
    return;
  }
  std::string label(cell);
  if (of_numbers_ && !classes_->match(cell)) {  // The file may write its numbers in another style.
    readers_[column].enter(row.file());
    const std::string plain = fmt::format("{}", readers_[column].read(cell, row.line()));
    if (classes_->find(plain)) label = plain;
  }
  append(
      label, [&] { return row.where(); }, target);
}

void Labels::append(std::size_t column, double number, std::string& target) const {
  append_bytes(standardise(number, target_.mean[column], target_.scale[column]), target);
}

void Labels::report(std::vector<Notice>& notices) {
  if (classes_) classes_->report_matches("input's", notices);
}

}  // namespace gpurun
