#include "trainer/data/table/calendar.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <numbers>

#include "trainer/data/table/cells/dates.h"

namespace gpurun {
namespace {

constexpr std::array kCycles = {Cycle::year, Cycle::month, Cycle::week, Cycle::day};
/// By `Cycle`: the days of the longest year and month, those of a week, and a day's minutes.
constexpr std::array kSteps = {366, 31, 7, 1440};
/// By `Cycle`: over fewer days than this, a place in the cycle says no more than the trend does.
constexpr std::array kLeastDays = {180, 56, 7, 0};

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

}  // namespace

void CycleWatch::add(double seconds) {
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

std::vector<Cycle> CycleWatch::cycles() const {
  std::vector<Cycle> cycles;
  for (unsigned i = 0; i < kCycles.size(); ++i) {
    if ((varied_ >> i & 1U) != 0 && latest_ - earliest_ >= kLeastDays[i] * kDaySeconds) {
      cycles.push_back(kCycles[i]);
    }
  }
  return cycles;
}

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

std::string describe(std::span<const Cycle> cycles) {
  constexpr std::array kNames = {", season", ", day of the month", ", weekday", ", time of day"};
  std::string text = "trend";
  for (const Cycle cycle : cycles) text += kNames[static_cast<std::size_t>(cycle)];
  return text;
}

}  // namespace gpurun
