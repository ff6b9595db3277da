#include "trainer/data/table/row_encoder.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/data/refuse.h"
#include "trainer/data/table/calendar.h"
#include "trainer/data/table/moments.h"
#include "trainer/data/text/folding.h"

namespace gpurun {

RowEncoder::RowEncoder(const Preprocessing& preprocessing, const Table& table,
                       const std::string& where)
    : record_bytes_(preprocessing.format().input_bytes()) {
  const Dictionary names(table.names());
  const auto locate = [&](const std::string& name, const std::vector<std::string>& missing) {
    const std::int32_t exact = names.find(name);
    const std::size_t column = exact != Dictionary::kAbsent ? exact : table.column(name, where);
    table.require(column, false);
    return Column{.column = column, .missing = MissingValues(missing)};
  };
  if (const auto& text = preprocessing.text) {
    text_column_ = locate(text->column, text->missing);
    text_.emplace(*text);
  }
  const Dictionary exact(preprocessing.dialect.exact_columns);
  const std::int64_t values = preprocessing.format().values;
  std::size_t value_position = 0;
  std::size_t slot_position = values;
  auto slot = static_cast<std::int32_t>(values);
  for (const Feature& feature : preprocessing.features) {
    Column& column = columns_.emplace_back(locate(feature.column, feature.missing));
    column.feature = &feature;
    if (feature.type == ColumnType::category) {
      column.position = slot_position++;
      column.categories = Dictionary(feature.categories);
      for (const std::string& name : feature.categories) column.folded_categories.add(folded(name));
      if (column.folded_categories.size() != column.categories.size() ||
          exact.find(feature.column) != Dictionary::kAbsent) {
        column.folded_categories = {};
      }
      column.first_slot = slot;
      slot += column.categories.size() + 1;
      continue;
    }
    column.position = value_position;
    value_position += feature.values();
    const Dialect* usual = &preprocessing.dialect;
    if (feature.type == ColumnType::date) {
      column.dates.emplace(feature.column, column.column, column.missing, usual, true);
    } else {
      column.numbers.emplace(feature.column, column.column, column.missing, usual, feature.unit);
      const auto sign = usual->signs.find(feature.column);
      column.sign = sign != usual->signs.end() ? sign->second : feature.unit;
    }
  }
}

void RowEncoder::put_numbers(std::size_t feature, std::span<const double> values,
                             std::span<std::byte> records) const {
  const Feature& number = *columns_[feature].feature;
  // Copies, since the compiler must assume that writing bytes changes anything else.
  const double mean = number.mean;
  const double scale = number.scale;
  const bool flagged = number.flagged;
  const std::size_t first = columns_[feature].position;
  const std::size_t stride = record_bytes_ / sizeof(float);
  for (std::size_t row = 0; row < values.size(); row += 2) {
    using Floats [[gnu::vector_size(2 * sizeof(float))]] = float;
    const Pair value = pair_at(values, row);
    const std::size_t at = first + row * stride;
    const std::size_t next = row + 1 < values.size() ? at + stride : at;
    const auto put = [&](std::size_t offset, Pair pair) {
      const Floats floats = __builtin_convertvector(pair, Floats);
      put_value(records, at + offset, floats[0]);
      put_value(records, next + offset, floats[1]);
    };
    put(0, is_filled(value) ? standardise(value, mean, scale) : Pair{});
    if (flagged) put(1, is_filled(value) ? Pair{} : Pair{1, 1});
  }
  for (std::size_t row = 0; row < values.size() && !number.cycles.empty(); ++row) {
    put_cycles(number.cycles, values[row], records, first + row * stride + (flagged ? 2 : 1));
  }
}

std::int32_t RowEncoder::other_slot(std::size_t feature) const {
  return columns_[feature].first_slot + columns_[feature].categories.size();
}

std::int32_t RowEncoder::slot_of(std::size_t feature, std::string_view category) const {
  const Column& column = columns_[feature];
  std::int32_t id = column.categories.find(category);
  if (id == Dictionary::kAbsent) id = column.folded_categories.find(folded(category));
  return id == Dictionary::kAbsent ? other_slot(feature) : column.first_slot + id;
}

void RowEncoder::encode(const TableRows& row, std::span<std::byte> record) {
  ++rows_;
  if (text_) {
    const std::string_view cell = row[text_column_.column];
    text_->encode(text_column_.missing.has(cell) ? "" : cell, record);
  }
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    const std::string_view cell = row[column.column];
    if (column.feature->type == ColumnType::category) {
      const std::int32_t slot = slot_of(i, column.missing.has(cell) ? "" : cell);
      if (slot == other_slot(i)) ++column.strangers;
      put_slot(i, slot, record);
      continue;
    }
    const double value = column.dates ? column.dates->read(row) : column.numbers->read(row);
    if (std::isnan(value) && !column.feature->flagged) ++column.strangers;
    if (std::abs(value - column.feature->mean) > 3 * column.feature->scale) ++column.distant;
    put_numbers(i, {&value, 1}, record);
  }
}

void RowEncoder::warn_about_sign(const Column& column, std::string_view source,
                                 std::vector<Notice>& warnings) const {
  const std::string& sign = column.numbers->unit();
  // 0.05 for 5%, or 5 for $5, is the same number without its format.
  if (sign == column.sign ||
      ((sign.empty() || column.sign.empty()) && column.distant * 2 <= rows_)) {
    return;
  }
  const auto named = [](const std::string& unit) {
    return unit.empty() ? "no sign" : excerpt(unit);
  };
  warnings.push_back(
      {"other_unit",
       fmt::format("the column {} has {} in the {} rows, and {} in the training rows",
                   excerpt(column.feature->column), named(sign), source, named(column.sign)),
       "use one unit in both; 5% is read as 0.05"});
}

void RowEncoder::warn_about_strangers(std::string_view source,
                                      std::vector<Notice>& warnings) const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (column.strangers * 4 > rows_) names.push_back(column.feature->column);
    if (column.numbers) warn_about_sign(column, source, warnings);
    if (column.dates) column.dates->warn_about_strays(warnings);
    if (column.dates && column.dates->guess() != nullptr)
      warnings.push_back(*column.dates->guess());
    if (column.numbers && column.numbers->guess() != nullptr) {
      warnings.push_back(*column.numbers->guess());
    }
  }
  if (names.empty()) return;
  warnings.push_back({"unfamiliar_values",
                      fmt::format("over a quarter of the {} rows have a value in {} that is "
                                  "rare or absent in the training rows",
                                  source, excerpts(names)),
                      "check that the files spell their values alike"});
}

}  // namespace gpurun
