#include "trainer/data/encoders/date.h"

#include <chrono>
#include <numbers>

#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/sources/table/dates.h"

namespace gpurun {
namespace {

constexpr std::array kCycles = {Cycle::year, Cycle::month, Cycle::week, Cycle::day};
constexpr std::string_view kCycleNames[] = {"year", "month", "week", "day"};
/// By `Cycle`: the days of the longest year and month, those of a week, and a day's minutes.
constexpr std::array kSteps = {366, 31, 7, 1440};
/// By `Cycle`: over fewer days than this, a place in the cycle says no more than the trend does.
constexpr std::array kLeastDays = {180, 56, 7, 0};

std::int64_t width_of(Cycle cycle) { return cycle == Cycle::week ? 7 : 2; }

using Phases = std::array<int, kCycles.size()>;

/// Where a time lies in each cycle, from 0.
Phases phases_of(double seconds) {
  using namespace std::chrono;
  const sys_seconds time{std::chrono::seconds(static_cast<std::int64_t>(seconds))};
  const sys_days midnight = floor<days>(time);
  const year_month_day date(midnight);
  return {static_cast<int>((midnight - sys_days(date.year() / January / 1)).count()),
          static_cast<int>(static_cast<unsigned>(date.day())) - 1,
          static_cast<int>(weekday(midnight).iso_encoding()) - 1,
          static_cast<int>(floor<minutes>(time - midnight).count())};
}

using Circle = std::vector<std::array<float, 2>>;

std::array<Circle, kCycles.size()> make_circles() {
  std::array<Circle, kCycles.size()> circles;
  for (std::size_t i = 0; i < circles.size(); ++i) {
    for (int step = 0; step < kSteps[i]; ++step) {
      const double angle = 2 * std::numbers::pi * step / kSteps[i];
      circles[i].push_back(
          {static_cast<float>(std::sin(angle)), static_cast<float>(std::cos(angle))});
    }
  }
  return circles;
}

/// Sets the inputs of `cycles` for a time, from `record`'s value `position` on; to zeros for NaN.
void put_cycles(std::span<const Cycle> cycles, double seconds, std::span<std::byte> record,
                std::size_t position) {
  static const auto kCircles = make_circles();
  const bool known = !std::isnan(seconds);
  const Phases phases = known ? phases_of(seconds) : Phases{};
  for (const Cycle cycle : cycles) {
    const auto index = static_cast<std::size_t>(cycle);
    if (cycle == Cycle::week) {
      for (int day = 0; day < kSteps[index]; ++day) {
        put_value(record, position++, static_cast<float>(known && day == phases[index]));
      }
    } else {
      for (const float value : kCircles[index][phases[index]]) {
        put_value(record, position++, known ? value : 0.0F);
      }
    }
  }
}

constexpr std::int64_t kSecondsPerDay = 86'400;
constexpr std::int64_t kMinutesPerDay = 1440;
/// After 400 years the calendar repeats, weekdays included.
constexpr std::int64_t kDaysPerEra = 146'097;
constexpr std::int64_t kDaysPerYear = 365;
/// 1968 is a leap year, and the year before it is not.
constexpr std::int64_t kLeapYearStart = -731;
/// From 1600-01-01, with which an era and a leap year begin, to 1970-01-01.
constexpr std::int64_t kEraStart = -135'140;

/// The inputs of one cycle at `count` times, `step` seconds apart.
std::string cycle_table(onnx::Writer& graph, Cycle cycle, std::int64_t first, std::int64_t step,
                        std::int64_t count) {
  const std::int64_t width = width_of(cycle);
  std::vector<float> values(static_cast<std::size_t>(count * width));
  for (std::int64_t i = 0; i < count; ++i) {
    put_cycles({&cycle, 1}, static_cast<double>(first + i * step),
               std::as_writable_bytes(std::span(values)), static_cast<std::size_t>(i * width));
  }
  return graph.node("Reshape", {graph.floats(values), graph.integers({count, width})});
}

/// Whole numbers in the graph. ONNX's Mod has the sign of its divisor, and its Div truncates.
struct IntegerOps {
  onnx::Writer& graph;

  std::string operator()(std::string_view op, const std::string& x, std::int64_t y) const {
    return graph.node(op, {x, graph.scalar(y)});
  }
  std::string operator()(std::string_view op, const std::string& x, const std::string& y) const {
    return graph.node(op, {x, y});
  }
};

/// The day of the year from 0, and 1 in a leap year or else 0.
std::pair<std::string, std::string> place_in_year(onnx::Writer& graph, const std::string& days) {
  using namespace std::chrono;
  const IntegerOps op{graph};
  onnx::Ints starts;  // Of each year of an era, and of the next era.
  for (int number = 1600; number <= 2000; ++number) {
    starts.push_back(sys_days(year(number) / January / 1).time_since_epoch().count() - kEraStart);
  }
  const std::string table = graph.integers(starts);
  const auto start_of = [&](const std::string& year) { return op("Gather", table, year); };
  const std::string day = op("Mod", op("Sub", days, kEraStart), kDaysPerEra);
  // An era's years are short of 366 days by less than a year in all, so this is it or the next.
  const std::string guess = op("Div", day, kDaysPerYear + 1);
  const std::string later = op("GreaterOrEqual", day, start_of(op("Add", guess, 1)));
  const std::string year = op("Add", guess, graph.cast(later, onnx::Type::int64));
  const std::string length = op("Sub", start_of(op("Add", year, 1)), start_of(year));
  return {op("Sub", day, start_of(year)), op("Sub", length, kDaysPerYear)};
}

/// [N, 1] of seconds since 1970 -> the inputs that `put_cycles` gives, side by side.
std::string export_cycles(onnx::Writer& graph, std::span<const Cycle> cycles,
                          const std::string& seconds) {
  const IntegerOps op{graph};
  const std::string time =
      graph.cast(op("Squeeze", seconds, graph.integers({1})), onnx::Type::int64);
  const std::string of_day = op("Mod", time, kSecondsPerDay);
  const std::string days = op("Div", op("Sub", time, of_day), kSecondsPerDay);
  std::string in_two_years;  // The day within 1967 and 1968, which stand for all years.
  onnx::Names parts;
  for (const Cycle cycle : cycles) {
    if (cycle == Cycle::day) {
      parts.push_back(
          op("Gather", cycle_table(graph, cycle, 0, 60, kMinutesPerDay), op("Div", of_day, 60)));
    } else if (cycle == Cycle::week) {
      parts.push_back(
          op("Gather", cycle_table(graph, cycle, 0, kSecondsPerDay, 7), op("Mod", days, 7)));
    } else {
      if (in_two_years.empty()) {
        const auto [day, leap] = place_in_year(graph, days);
        in_two_years = op("Add", day, op("Mul", leap, kDaysPerYear));
      }
      const std::int64_t first = (kLeapYearStart - kDaysPerYear) * kSecondsPerDay;
      parts.push_back(op("Gather",
                         cycle_table(graph, cycle, first, kSecondsPerDay, 2 * kDaysPerYear + 1),
                         in_two_years));
    }
  }
  return graph.node("Concat", parts, {{"axis", std::int64_t{1}}});
}

}  // namespace

void CycleFitter::add(double seconds) {
  earliest_ = std::min(earliest_, seconds);
  latest_ = std::max(latest_, seconds);
  if (std::isnan(first_)) first_ = seconds;
  constexpr unsigned kOfDays = 0b0111;
  constexpr unsigned kAll = 0b1111;
  const auto apart = static_cast<std::int64_t>(seconds - first_);
  if (varied_ == kAll || (varied_ == kOfDays && apart % std::int64_t{86'400} == 0)) return;
  const Phases first = phases_of(first_);
  const Phases phases = phases_of(seconds);
  for (unsigned i = 0; i < phases.size(); ++i) varied_ |= phases[i] != first[i] ? 1U << i : 0U;
}

std::vector<Cycle> CycleFitter::cycles() const {
  std::vector<Cycle> cycles;
  for (unsigned i = 0; i < kCycles.size(); ++i) {
    if ((varied_ >> i & 1U) != 0 && latest_ - earliest_ >= kLeastDays[i] * kDaySeconds) {
      cycles.push_back(kCycles[i]);
    }
  }
  return cycles;
}

std::int64_t DateEncoder::values() const {
  std::int64_t count = trend.values();
  for (const Cycle cycle : cycles) count += width_of(cycle);
  return count;
}

std::string DateEncoder::describe() const {
  constexpr std::array kNames = {", season", ", day of the month", ", weekday", ", time of day"};
  std::string text = "trend";
  for (const Cycle cycle : cycles) text += kNames[static_cast<std::size_t>(cycle)];
  return text;
}

void DateEncoder::encode(std::span<const double> seconds, std::span<std::byte> records,
                         RecordPlace place) const {
  trend.encode(seconds, records, place);
  for (std::size_t row = 0; row < seconds.size() && !cycles.empty(); ++row)
    put_cycles(cycles, seconds[row], records, place.first + row * place.stride + trend.values());
}

void DateEncoder::write(Json& json) const {
  trend.write(json);
  for (const Cycle cycle : cycles) json["cycles"].push_back(json_form::name_in(kCycleNames, cycle));
}

DateEncoder DateEncoder::read(const Json& json) {
  DateEncoder encoder{NumberEncoder::read(json)};
  for (const std::string& name : json_form::distinct_strings(json.value("cycles", Json::array()))) {
    encoder.cycles.push_back(json_form::named<Cycle>(kCycleNames, name));
  }
  return encoder;
}

void DateEncoder::export_to(onnx::Writer& graph, const std::string& cells,
                            std::span<const double> declared, onnx::Names& parts) const {
  const auto [filled, known] = trend.export_to(graph, cells, declared, parts);
  if (cycles.empty()) return;
  const std::string inputs = export_cycles(graph, cycles, filled);
  parts.push_back(graph.node("Mul", {inputs, graph.cast(known, onnx::Type::float32)}));
}

}  // namespace gpurun
