#include "trainer/export/columns.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/text/utf8.h"
#include "trainer/data/categories.h"
#include "trainer/data/table/cells/cells.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/export/calendar.h"

namespace gpurun::onnx {
namespace {

/// ONNX cannot fold case without a locale, so the graph lists the usual ways to write a value.
std::set<std::string> spellings_of(const std::string& category) {
  const std::string plain = plain_spelling(category);
  if (const std::string value = loose_spelling(category); parse_number(category))
    return {plain, plain + ".0", value, value + ".0", "0" + value};
  const std::string lower = folded(category);
  const std::size_t first_word = std::min(lower.find_first_of(" -"), lower.size());
  return {plain, lower, capitals(lower, false), capitals(lower, true),
          capitals(lower.substr(0, first_word), true) + lower.substr(first_word)};
}

/// [N, 1] of strings -> [N, categories + 1]
std::string encode_category(Writer& graph, const Feature& feature, bool exact,
                            const std::string& cells) {
  const std::int64_t other = std::ssize(feature.categories);
  const Categories categories(feature.categories, exact);
  std::map<std::string, std::int64_t> ids;
  for (const std::string& category : feature.categories) {
    ids[category] = categories.find(category);
    for (const std::string& spelling : spellings_of(category)) {
      if (const std::int32_t id = categories.find(spelling); id != Dictionary::kAbsent)
        ids[spelling] = id;
    }
  }
  const std::int64_t missing = ids.contains("") ? ids[""] : other;
  for (const std::string& spelling : feature.missing) ids[spelling] = missing;

  Names keys;
  Ints values;
  for (const auto& [key, id] : ids) {
    keys.push_back(key);
    values.push_back(id);
  }
  return graph.one_hot(graph.look_up(cells, std::move(keys), std::move(values), other), other + 1);
}

/// As `Scaling` does it.
std::string scale(Writer& graph, const Scaling& scaling, const std::string& values) {
  const std::string centred = graph.node("Sub", {values, graph.scalar(scaling.centre)});
  std::string scaled = graph.node("Div", {centred, graph.scalar(scaling.scale)});
  if (scaling.knee >= kLargestScaled) return scaled;
  const std::string size = graph.node("Abs", {scaled});
  const std::string straight = graph.node("Min", {size, graph.scalar(scaling.knee)});
  const std::string beyond =
      graph.node("Add", {graph.node("Sub", {size, straight}), graph.scalar(1.0)});
  const std::string bent = graph.node("Add", {straight, graph.node("Log", {beyond})});
  return graph.node("Mul", {graph.node("Sign", {scaled}),
                            graph.node("Min", {bent, graph.scalar(scaling.bound)})});
}

/// The number that a cell spelled so is given to the graph as; NaN if there is none.
double value_of(const std::string& spelling, const Feature& feature, const Dialect& dialect) {
  if (feature.type != ColumnType::date) return number_or_nan(spelling);
  const std::optional<WrittenTime> time = parse_time(spelling);
  if (!time) return time_of_number(number_or_nan(spelling));
  for (const DateOrder order : {dialect.date_order.value_or(DateOrder::day_month_year),
                                DateOrder::day_month_year, DateOrder::month_day_year}) {
    if (time->fits(order)) return time->in(order);
  }
  return NAN;
}

/// [N, 1] of doubles -> the value, the flag if there is one, and a date's cycles
void encode_number(Writer& graph, const Feature& feature, const Dialect& dialect,
                   const std::string& cells, Names& parts) {
  std::string known = graph.node("Equal", {cells, cells});  // Only NaN differs from itself.
  for (const std::string& spelling : feature.missing) {
    const double number = value_of(spelling, feature, dialect);
    if (std::isnan(number)) continue;
    const std::string declared = graph.node("Equal", {cells, graph.scalar(number)});
    known = graph.node("And", {known, graph.node("Not", {declared})});
  }
  const std::string filled =
      graph.node("Where", {known, cells, graph.scalar(feature.scaling.centre)});
  std::string input = scale(graph, feature.scaling, filled);
  for (const auto& [code, value] : feature.codes) {
    const std::string is_code = graph.node("Equal", {filled, graph.scalar(code)});
    input = graph.node("Where", {is_code, graph.scalar(value), input});
    known = graph.node("And", {known, graph.node("Not", {is_code})});
  }
  parts.push_back(graph.cast(input, Type::float32));
  if (feature.flagged) parts.push_back(graph.cast(graph.node("Not", {known}), Type::float32));
  if (feature.cycles.empty()) return;
  const std::string cycles = add_cycles(graph, feature.cycles, filled);
  parts.push_back(graph.node("Mul", {cycles, graph.cast(known, Type::float32)}));
}

Port port_of(const Feature& feature, const Preprocessing& preprocessing) {
  if (feature.type == ColumnType::category) {
    return {feature.column, Type::string, {}, "a category; empty if missing"};
  }
  const auto& signs = preprocessing.dialect.signs;
  const std::string sign = signs.contains(feature.column) ? signs.at(feature.column) : "";
  if (feature.type == ColumnType::date) {
    return {feature.column,
            Type::float64,
            {},
            sign == "UTC" ? "seconds since 1970-01-01 UTC; NaN if missing"
                          : "seconds since 1970-01-01; NaN if missing"};
  }
  const bool percent = sign == "%";
  return {feature.column,
          Type::float64,
          {},
          percent ? "a number, 0.05 for 5%; NaN if missing" : "a number; NaN if missing"};
}

}  // namespace

std::string add_columns(Writer& graph, const Preprocessing& preprocessing,
                        const std::string& taken) {
  const std::vector<Feature>& features = preprocessing.features;
  const std::string second_axis = graph.integers({1});
  Names numbers;
  Names categories;
  for (const Feature& feature : features) {
    Port port = port_of(feature, preprocessing);
    while (port.name == taken || (port.name != feature.column &&
                                  std::ranges::count(features, port.name, &Feature::column) > 0)) {
      port.name += "_input";
    }
    const std::string cells = graph.node("Unsqueeze", {graph.input(port), second_axis});
    if (feature.type == ColumnType::category) {
      const bool exact =
          std::ranges::count(preprocessing.dialect.exact_columns, feature.column) > 0;
      categories.push_back(encode_category(graph, feature, exact, cells));
    } else {
      encode_number(graph, feature, preprocessing.dialect, cells, numbers);
    }
  }
  numbers.insert(numbers.end(), categories.begin(), categories.end());
  return graph.node("Concat", numbers, {{"axis", std::int64_t{1}}});
}

}  // namespace gpurun::onnx
