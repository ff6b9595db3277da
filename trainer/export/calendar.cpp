#include "trainer/export/calendar.h"

#include <chrono>
#include <utility>
#include <vector>

#include "trainer/data/table/calendar.h"

namespace gpurun::onnx {
namespace {

constexpr std::int64_t kSecondsPerDay = 86'400;
constexpr std::int64_t kMinutesPerDay = 1440;
/// After 400 years the calendar repeats, weekdays included.
constexpr std::int64_t kDaysPerEra = 146'097;
constexpr std::int64_t kDaysPerYear = 365;
/// 1968 is a leap year, and the year before it is not.
constexpr std::int64_t kLeapYearStart = -731;
/// From 1600-01-01, with which an era and a leap year begin, to 1970-01-01.
constexpr std::int64_t kEraStart = -135'140;

/// The inputs of one cycle at `count` times, `step` seconds apart, as the trainer computes them.
std::string table_of(Writer& graph, Cycle cycle, std::int64_t first, std::int64_t step,
                     std::int64_t count) {
  const std::int64_t width = cycle == Cycle::week ? 7 : 2;
  std::vector<float> values(static_cast<std::size_t>(count * width));
  for (std::int64_t i = 0; i < count; ++i) {
    put_cycles({&cycle, 1}, static_cast<double>(first + i * step),
               std::as_writable_bytes(std::span(values)), static_cast<std::size_t>(i * width));
  }
  return graph.node("Reshape", {graph.floats(values), graph.integers({count, width})});
}

/// Whole numbers in the graph. ONNX's Mod has the sign of its divisor, and its Div truncates.
class Arithmetic {
 public:
  explicit Arithmetic(Writer& graph) : graph_(graph) {}

  std::string operator()(std::string_view op, const std::string& x, std::int64_t y) const {
    return graph_.node(op, {x, graph_.scalar(y)});
  }
  std::string operator()(std::string_view op, const std::string& x, const std::string& y) const {
    return graph_.node(op, {x, y});
  }

 private:
  Writer& graph_;
};

/// The day of the year from 0, and 1 in a leap year or else 0.
std::pair<std::string, std::string> place_in_year(Writer& graph, const std::string& days) {
  using namespace std::chrono;
  const Arithmetic op(graph);
  Ints starts;  // Of each year of an era, and of the next era.
  for (int number = 1600; number <= 2000; ++number) {
    starts.push_back(sys_days(year(number) / January / 1).time_since_epoch().count() - kEraStart);
  }
  const std::string table = graph.integers(starts);
  const auto start_of = [&](const std::string& year) { return op("Gather", table, year); };
  const std::string day = op("Mod", op("Sub", days, kEraStart), kDaysPerEra);
  // An era's years are short of 366 days by less than a year in all, so this is it or the next.
  const std::string guess = op("Div", day, kDaysPerYear + 1);
  const std::string later = op("GreaterOrEqual", day, start_of(op("Add", guess, 1)));
  const std::string year = op("Add", guess, graph.cast(later, Type::int64));
  const std::string length = op("Sub", start_of(op("Add", year, 1)), start_of(year));
  return {op("Sub", day, start_of(year)), op("Sub", length, kDaysPerYear)};
}

}  // namespace

std::string add_cycles(Writer& graph, std::span<const Cycle> cycles, const std::string& seconds) {
  const Arithmetic op(graph);
  const std::string time = graph.cast(op("Squeeze", seconds, graph.integers({1})), Type::int64);
  const std::string of_day = op("Mod", time, kSecondsPerDay);
  const std::string days = op("Div", op("Sub", time, of_day), kSecondsPerDay);
  std::string in_two_years;  // The day within 1967 and 1968, which stand for all years.
  Names parts;
  for (const Cycle cycle : cycles) {
    if (cycle == Cycle::day) {
      parts.push_back(
          op("Gather", table_of(graph, cycle, 0, 60, kMinutesPerDay), op("Div", of_day, 60)));
    } else if (cycle == Cycle::week) {
      parts.push_back(
          op("Gather", table_of(graph, cycle, 0, kSecondsPerDay, 7), op("Mod", days, 7)));
    } else {
      if (in_two_years.empty()) {
        const auto [day, leap] = place_in_year(graph, days);
        in_two_years = op("Add", day, op("Mul", leap, kDaysPerYear));
      }
      const std::int64_t first = (kLeapYearStart - kDaysPerYear) * kSecondsPerDay;
      parts.push_back(op("Gather",
                         table_of(graph, cycle, first, kSecondsPerDay, 2 * kDaysPerYear + 1),
                         in_two_years));
    }
  }
  return graph.node("Concat", parts, {{"axis", std::int64_t{1}}});
}

}  // namespace gpurun::onnx
