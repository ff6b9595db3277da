#include "trainer/data/table/row_encoder.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/data/refuse.h"
#include "trainer/data/table/moments.h"

namespace gpurun {

RowEncoder::RowEncoder(const Preprocessing& preprocessing, const Table& table,
                       const std::string& where) {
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
  const std::int64_t values = preprocessing.format().values;
  std::size_t value_position = 0;
  std::size_t slot_position = values;
  auto slot = static_cast<std::int32_t>(values);
  for (const Feature& feature : preprocessing.features) {
    Column& column = columns_.emplace_back(locate(feature.column, feature.missing));
    column.feature = &feature;
    if (feature.type == ColumnType::number) {
      column.position = value_position;
      value_position += feature.flagged ? 2 : 1;
    } else {
      column.position = slot_position++;
      column.categories = Dictionary(feature.categories);
      column.first_slot = slot;
      slot += column.categories.size() + 1;
    }
  }
}

void RowEncoder::put_number(std::size_t feature, double value, std::span<std::byte> record) const {
  const Column& column = columns_[feature];
  const Feature& number = *column.feature;
  const bool missing = std::isnan(value);
  put_value(record, column.position,
            missing ? 0.0F : standardise(value, number.mean, number.scale));
  if (number.flagged) put_value(record, column.position + 1, missing ? 1.0F : 0.0F);
}

std::int32_t RowEncoder::other_slot(std::size_t feature) const {
  return columns_[feature].first_slot + columns_[feature].categories.size();
}

std::int32_t RowEncoder::slot_of(std::size_t feature, std::string_view category) const {
  const std::int32_t id = columns_[feature].categories.find(category);
  return id == Dictionary::kAbsent ? other_slot(feature) : columns_[feature].first_slot + id;
}

void RowEncoder::put_slot(std::size_t feature, std::int32_t slot,
                          std::span<std::byte> record) const {
  put_value(record, columns_[feature].position, slot);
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
    const double value = read_number(cell, column.missing);
    if (std::isinf(value)) refuse_number(row.where(), column.feature->column, cell, false);
    if (std::isnan(value) && !column.feature->flagged) ++column.strangers;
    put_number(i, value, record);
  }
}

void RowEncoder::warn_about_strangers(std::string_view source,
                                      std::vector<Notice>& warnings) const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (column.strangers * 4 > rows_) names.push_back(column.feature->column);
  }
  if (names.empty()) return;
  warnings.push_back({"unfamiliar_values",
                      fmt::format("over a quarter of the {} rows have a value in {} that is "
                                  "rare or absent in the training rows",
                                  source, excerpts(names)),
                      "check that the files spell their values alike"});
}

}  // namespace gpurun
