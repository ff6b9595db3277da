#include "tests/conformance/values.h"

#include <cmath>
#include <utility>

#include "common/core/philox.h"

namespace gpurun::conformance {

Count count_of(const Values& values) { return static_cast<Count>(values.size()); }

Values slice(const Values& values, Count first, Count count) {
  return {values.begin() + first, values.begin() + first + count};
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values plus(Values first, const Values& second) {
  for (Count i = 0; i < count_of(second); ++i) first.at(i) += second[i];
  return first;
}

Values minus(Values first, const Values& second) {
  return plus(std::move(first), times(second, -1));
}

Values times(Values values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

Values rounded(Values values) {
  for (double& value : values) value = static_cast<float>(value);
  return values;
}

Values rounded_to_bf16(Values values) {
  for (double& value : values) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    value = std::ldexp(std::nearbyint(fraction * 256) / 256, exponent);
  }
  return values;
}

Count Draw::between(Count low, Count high) {
  return low + philox(++counter_, {}).x % (high - low + 1);
}

Count Draw::one_of(std::initializer_list<Count> choices) {
  return choices.begin()[between(0, std::ssize(choices) - 1)];
}

Count Draw::width() { return kWidths.at(between(0, std::ssize(kWidths) - 1)); }

std::vector<Extent> Draw::extents() {
  std::vector<Extent> all = {{1, 1},     {1, 33},    {2, 5},    {1031, 130},
                             {4099, 17}, {1301, 36}, {5, 20011}};
  for (const Count columns : kWidths) all.push_back({between(3, 67), columns});
  return all;
}

Values Draw::values(Count count) {
  Values all = integers(count, -32768, 32767);
  for (double& value : all) value = (value + 0.5) / 32768;
  return all;
}

Values Draw::positive(Count count) { return plus(times(values(count), 0.5), Values(count, 1)); }

Values Draw::integers(Count count, Count low, Count high) {
  Values all(count);
  for (double& value : all) value = static_cast<double>(between(low, high));
  return all;
}

Values Draw::distinct(Count count) {
  Values all(count);
  for (Count i = 0; i < count; ++i) {
    all[i] = static_cast<double>(2 * i - count) / 2048;
    std::swap(all[i], all[between(0, i)]);
  }
  return all;
}

}  // namespace gpurun::conformance
