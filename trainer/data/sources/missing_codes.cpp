#include "trainer/data/sources/missing_codes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>

namespace gpurun {
namespace {

/// With fewer different values, a column is a set of levels, which may lie anywhere.
constexpr std::size_t kManyValues = 10;
constexpr std::size_t kFewestRepeats = 3;
constexpr std::size_t kMostCodesAtAnEnd = 3;

struct Level {
  double value;
  std::size_t repeats;
};

/// As 99, -999 and 9999.9 are, and the limits of the integer types.
bool is_usual_code(double value) {
  constexpr auto kLimits = std::to_array<double>(
      {-32767, -32768, 32767, 65535, -2147483647, -2147483648, 2147483647, 4294967295});
  const std::string digits = fmt::format("{:.7g}", std::abs(value));
  return (digits.starts_with("99") && digits.find_first_not_of("9.e+") == std::string::npos) ||
         std::ranges::count(kLimits, value) > 0;
}

/// As 29 and 4.99 do.
bool ends_as_a_price(const Level& level) {
  const double fraction = level.value - std::floor(level.value);
  return level.value > 0 && (std::abs(fraction - 0.99) < 1e-4 || std::fmod(level.value, 10) == 9);
}

/// `others` begin with the one nearest to `end`. `outermost` is the value at that end of all.
bool is_code(Level end, std::span<const Level> others, double outermost) {
  const double value = end.value;
  const double nearest = others.front().value;
  const double gap = std::abs(value - nearest);
  const bool recurs = end.repeats >= kFewestRepeats;
  if (recurs && std::abs(value) >= 1e9 && std::abs(nearest) < 1e-4 * std::abs(value)) return true;
  if (others.size() < 2) return false;
  const bool many = others.size() >= kManyValues;
  // Their far end may be a code too.
  const double range = std::abs(others[others.size() - (many ? 2 : 1)].value - nearest);
  if (is_usual_code(value)) {
    const bool priced = value > 0 && ends_as_a_price(others[0]) &&
                        (ends_as_a_price(others[1]) || std::fmod(nearest + 1, 50) < 1);
    if (!priced && gap > range * (!recurs ? 3 : value < 0 ? 0.5 : 1)) return true;
  }
  if (!recurs || !many || value != std::floor(value)) return false;
  // A lone negative value, unless it merely continues the others' steps.
  if (value < 0 && nearest >= 0) {
    std::size_t rest = 0;
    for (const Level& other : others) rest += other.repeats;
    if (value <= -9
            ? gap * static_cast<double>(others.size()) > 10 * range
            : end.repeats >= std::max(3 * others.front().repeats, 10 * (rest / others.size()))) {
      return true;
    }
  }
  // As -30 and 888 are, or 97 beside 99. Any other value is an ordinary amount, however far from
  // the others.
  const std::string digits = fmt::format("{:.0f}", std::abs(value));
  const bool repeats_a_digit =
      digits.size() > 1 && digits.find_first_not_of(digits[0]) == std::string::npos;
  const bool follows_a_code =
      is_usual_code(outermost) && std::abs(outermost - value) < 0.15 * std::abs(outermost);
  return (value < 0 || repeats_a_digit || (follows_a_code && value != outermost)) &&
         gap > 3 * range;
}

}  // namespace

bool is_unseen_code(double value, double centre, double reach) {
  // 99 and 999 are too often real.
  return std::abs(value - centre) > reach && (value < 0 || value >= 9999) && is_usual_code(value);
}

std::vector<double> take_missing_codes(std::vector<double>& sorted) {
  std::vector<Level> levels;
  for (const double value : sorted) {
    if (levels.empty() || levels.back().value != value) levels.push_back({value, 0});
    ++levels.back().repeats;
  }
  std::vector<double> codes;
  for (int end = 0; end < 2; ++end) {
    // Codes may stand together, as 97, 98 and 99 do.
    std::size_t count = 0;
    for (std::size_t i = 0; i < kMostCodesAtAnEnd && i + 1 < levels.size(); ++i) {
      if (is_code(levels[i], std::span(levels).subspan(i + 1), levels.front().value)) count = i + 1;
      if (levels[i].repeats < kFewestRepeats) break;
    }
    for (std::size_t i = 0; i < count; ++i) codes.push_back(levels[i].value);
    levels.erase(levels.begin(), levels.begin() + static_cast<std::ptrdiff_t>(count));
    std::ranges::reverse(levels);
  }
  std::erase_if(sorted, [&](double value) { return std::ranges::count(codes, value) > 0; });
  return codes;
}

}  // namespace gpurun
