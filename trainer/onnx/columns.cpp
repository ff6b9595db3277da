#include "trainer/onnx/columns.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "trainer/data/table/cells/cells.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/data/text/folding.h"
#include "trainer/onnx/calendar.h"

namespace gpurun::onnx {
namespace {

/// ONNX cannot fold case without a locale, so the graph lists the usual ways to write a word.
Names spellings_of(const std::string& category) {
  const std::string lower = folded(category);
  std::string upper = lower;
  std::string title = lower;
  for (std::size_t i = 0; i < lower.size(); ++i) {
    if (lower[i] < 'a' || lower[i] > 'z') continue;
    upper[i] = static_cast<char>(lower[i] - 'a' + 'A');
    if (i == 0 || lower[i - 1] == ' ' || lower[i - 1] == '-') title[i] = upper[i];
  }
  return {lower, upper, title, upper.substr(0, 1) + lower.substr(lower.empty() ? 0 : 1)};
}

/// [N, 1] of strings -> [N, categories + 1]
std::string encode_category(Graph& graph, const Feature& feature, bool exact,
                            const std::string& cells) {
  const std::int64_t other = std::ssize(feature.categories);
  std::map<std::string, std::int64_t> ids;
  std::set<std::string> distinct;
  for (std::int64_t id = 0; id < other; ++id) {
    ids[feature.categories[id]] = id;
    distinct.insert(folded(feature.categories[id]));
  }
  for (std::int64_t id = 0; id < other && !exact && std::ssize(distinct) == other; ++id) {
    for (const std::string& spelling : spellings_of(feature.categories[id]))
      ids.emplace(spelling, id);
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
void encode_number(Graph& graph, const Feature& feature, const Dialect& dialect,
                   const std::string& cells, Names& parts) {
  std::string known = graph.node("Equal", {cells, cells});  // Only NaN differs from itself.
  for (const std::string& spelling : feature.missing) {
    const double number = value_of(spelling, feature, dialect);
    if (std::isnan(number)) continue;
    const std::string declared = graph.node("Equal", {cells, graph.scalar(number)});
    known = graph.node("And", {known, graph.node("Not", {declared})});
  }
  const std::string mean = graph.scalar(feature.mean);
  const std::string filled = graph.node("Where", {known, cells, mean});
  const std::string centred = graph.node("Sub", {filled, mean});
  parts.push_back(
      graph.cast(graph.node("Div", {centred, graph.scalar(feature.scale)}), Type::float32));
  if (feature.flagged) parts.push_back(graph.cast(graph.node("Not", {known}), Type::float32));
  if (feature.cycles.empty()) return;
  const std::string cycles = add_cycles(graph, feature.cycles, filled);
  parts.push_back(graph.node("Mul", {cycles, graph.cast(known, Type::float32)}));
}

Port port_of(const Feature& feature, const Preprocessing& preprocessing) {
  if (feature.type == ColumnType::category) {
    return {feature.column, Type::string, {}, "a category; empty if missing"};
  }
  if (feature.type == ColumnType::date) {
    return {feature.column, Type::float64, {}, "seconds since 1970-01-01; NaN if missing"};
  }
  const auto sign = preprocessing.dialect.signs.find(feature.column);
  const bool percent = sign != preprocessing.dialect.signs.end() && sign->second == "%";
  return {feature.column,
          Type::float64,
          {},
          percent ? "a number, 0.05 for 5%; NaN if missing" : "a number; NaN if missing"};
}

}  // namespace

std::string add_columns(Graph& graph, const Preprocessing& preprocessing,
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
