#include "trainer/data/encoders/row_encoder.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// The number that a cell spelled so is given to the graph as; NaN if there is none.
double graph_value_of(const std::string& spelling, const Feature& feature, const Dialect& dialect) {
  if (!feature.date()) return number_or_nan(spelling);
  const std::optional<ParsedTime> time = parse_time(spelling);
  if (!time) return time_of_number(number_or_nan(spelling));
  for (const DateOrder order : {dialect.date_order.value_or(DateOrder::day_month_year),
                                DateOrder::day_month_year, DateOrder::month_day_year}) {
    if (time->fits(order)) return time->in(order);
  }
  return NAN;
}

onnx::Port feature_port(const Feature& feature, const Preprocessing& preprocessing) {
  const Dialect& dialect = preprocessing.dialect;
  if (feature.bag()) {
    return {preprocessing.of_text() ? "tokens" : feature.column,
            onnx::Type::string,
            {onnx::Port::kAnyLength},
            "a text's words and marks, in lower case; then empty strings"};
  }
  if (feature.category())
    return {feature.column, onnx::Type::string, {}, "a category; empty if missing"};
  const std::string sign =
      dialect.signs.contains(feature.column) ? dialect.signs.at(feature.column) : "";
  std::string meaning = sign == "%" ? "a number, 0.05 for 5%" : "a number";
  if (feature.date())
    meaning = sign == "UTC" ? "seconds since 1970-01-01 UTC" : "seconds since 1970-01-01";
  return {feature.column, onnx::Type::float64, {}, meaning + "; NaN if missing"};
}

}  // namespace

bool takes_gaps(const Feature& feature) {
  if (const CategoryEncoder* category = feature.category())
    return std::ranges::count(category->categories, "") > 0;
  return feature.bag() != nullptr || feature.number()->flagged;
}

RowEncoder::RowEncoder(const Preprocessing& preprocessing, const Table& table,
                       const std::string& where)
    : layout_(preprocessing) {
  const Dictionary names(table.names());
  const auto locate = [&](const std::string& name, const std::vector<std::string>& missing,
                          bool gaps = false) {
    const std::int32_t exact = names.find(name);
    const std::size_t column = exact != Dictionary::kAbsent ? exact : table.column(name, where);
    table.require(column, false, gaps);
    return Column{.column = column, .missing = MissingValues(missing)};
  };
  if (const auto& text = preprocessing.text) {
    text_columns_.push_back(locate(text->column, text->missing));
    text_ = &*text;
  }
  if (const auto& subwords = preprocessing.subwords) {
    for (const auto& [name, missing] : subwords->columns)
      text_columns_.push_back(locate(name, missing));
    subwords_ = &*subwords;
  }
  const Dictionary exact(preprocessing.dialect.exact_columns);
  auto slot = static_cast<std::int32_t>(preprocessing.format().columns().values);
  for (const Feature& feature : preprocessing.features) {
    Column& column =
        columns_.emplace_back(locate(feature.column, feature.missing, takes_gaps(feature)));
    column.feature = &feature;
    column.position = layout_.places[columns_.size() - 1].first / sizeof(float);
    if (feature.bag()) continue;
    if (const CategoryEncoder* category = feature.category()) {
      column.categories = {category->categories, exact.find(feature.column) != Dictionary::kAbsent};
      column.first_slot = slot;
      slot += column.categories.size() + 1;
      continue;
    }
    const Dialect* usual = &preprocessing.dialect;
    if (feature.date()) {
      column.dates.emplace(feature.column, column.column, column.missing, usual,
                           preprocessing.rules);
    } else {
      column.numbers.emplace(feature.column, column.column, column.missing, usual,
                             preprocessing.rules, feature.number()->unit);
    }
  }
}

void RowEncoder::put_numbers(std::size_t feature, std::span<const double> values,
                             std::span<std::byte> records) const {
  const Column& column = columns_[feature];
  const RecordPlace place{column.position, layout_.bytes / sizeof(float)};
  if (const DateEncoder* date = column.feature->date()) {
    date->encode(values, records, place);
  } else {
    column.feature->number()->encode(values, records, place);
  }
}

std::int32_t RowEncoder::other_slot(std::size_t feature) const {
  return columns_[feature].first_slot + columns_[feature].categories.size();
}

std::int32_t RowEncoder::slot_of(std::size_t feature, std::string_view category) const {
  const Column& column = columns_[feature];
  return column.first_slot + CategoryEncoder::encode(column.categories, category);
}

std::span<const std::string_view> RowEncoder::texts_of(const TableRows& row) {
  texts_.clear();
  for (const Column& text : text_columns_) {
    texts_.push_back(text.missing.has(row[text.column]) ? "" : row.untrimmed(text.column));
  }
  return texts_;
}

void RowEncoder::encode(const TableRows& row, std::span<std::byte> record) {
  if (subwords_)
    subwords_->encode(texts_of(row), row.where(), record.first(record.size() - layout_.bytes));
  if (text_) {
    const Column& text = text_columns_.front();
    text_->encode(text.missing.has(row[text.column]) ? "" : row[text.column], record);
  }
  encode_features(row, record.last(layout_.bytes));
}

void RowEncoder::encode_features(const TableRows& row, std::span<std::byte> part) {
  ++rows_;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    const std::string_view cell = row[column.column];
    if (const BagEncoder* bag = column.feature->bag()) {
      const double size =
          bag->encode(column.missing.has(cell) ? "" : cell, layout_.place_of_bag(i, part));
      put_numbers(i, {&size, 1}, part);
      continue;
    }
    if (column.feature->category()) {
      const std::int32_t slot = slot_of(i, column.missing.has(cell) ? "" : cell);
      if (slot == other_slot(i)) ++column.unfamiliar;
      put_slot(i, slot, part);
      continue;
    }
    const auto& [scaling, flagged, codes, unit] = *column.feature->number();
    const double reach = std::max(scaling.knee, 1.0) * scaling.scale;
    // A column with codes of its own has shown how it marks a gap.
    const double value =
        column.dates ? column.dates->read(row)
                     : column.numbers->read(row, scaling.centre, codes.empty() ? reach : HUGE_VAL);
    if (std::isnan(value) && !flagged) ++column.unfamiliar;
    if (std::abs(value - scaling.centre) > reach && !codes.contains(value)) ++column.unfamiliar;
    put_numbers(i, {&value, 1}, part);
  }
}

void RowEncoder::warn_of_unfamiliar_values(std::string_view source,
                                           std::vector<Notice>& warnings) const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (column.unfamiliar * 4 > rows_) names.push_back(column.feature->column);
  }
  if (names.empty()) return;
  warnings.push_back(
      {"unfamiliar_values",
       fmt::format("over a quarter of the {} rows have a value in {} that is "
                   "rare or absent in the training rows",
                   source, excerpts(names)),
       "check that the files spell their values alike, in the same units and encoding"});
}

onnx::Names export_features(onnx::Writer& graph, const Preprocessing& preprocessing,
                            const std::string& taken) {
  const Dialect& dialect = preprocessing.dialect;
  const std::vector<Feature>& features = preprocessing.features;
  const std::string second_axis = graph.integers({1});
  onnx::Names numbers;
  onnx::Names categories;
  onnx::Names weights;
  onnx::Names ids;
  const FeatureLayout layout(preprocessing);
  const std::vector<onnx::Port> earlier = graph.inputs_of_part();
  for (std::size_t i = 0; i < features.size(); ++i) {
    const Feature& feature = features[i];
    onnx::Port port = feature_port(feature, preprocessing);
    while (port.name == taken || std::ranges::count(earlier, port.name, &onnx::Port::name) > 0 ||
           (port.name != feature.column &&
            std::ranges::count(features, port.name, &Feature::column) > 0)) {
      port.name += "_input";
    }
    if (const BagEncoder* bag = feature.bag()) {
      bag->export_to(graph, graph.input(port), layout.places[i].first_id, numbers, weights, ids);
      continue;
    }
    const std::string cells = graph.node("Unsqueeze", {graph.input(port), second_axis});
    if (const CategoryEncoder* category = feature.category()) {
      const bool exact = std::ranges::count(dialect.exact_columns, feature.column) > 0;
      categories.push_back(category->export_to(graph, cells, feature.missing, exact));
      continue;
    }
    std::vector<double> declared;
    declared.reserve(feature.missing.size());
    for (const std::string& cell : feature.missing)
      declared.push_back(graph_value_of(cell, feature, dialect));
    if (const DateEncoder* date = feature.date()) {
      date->export_to(graph, cells, declared, numbers);
    } else {
      feature.number()->export_to(graph, cells, declared, numbers);
    }
  }
  numbers.insert(numbers.end(), categories.begin(), categories.end());
  const auto join = [&](const onnx::Names& parts) {
    return graph.node("Concat", parts, {{"axis", std::int64_t{1}}});
  };
  if (ids.empty()) return {join(numbers)};
  return {join(numbers), graph.node("Unsqueeze", {join(weights), second_axis}), join(ids)};
}

}  // namespace gpurun
