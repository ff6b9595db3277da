#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "trainer/data/checks/checks.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

/// A target's values, from some of the rows, and the first rows of its least and greatest.
struct TargetSample {
  struct Extreme {
    double value = 0;
    std::int64_t row = 0;
  };
  std::vector<double> values;
  Extreme least;
  Extreme greatest;
};

}  // namespace

void refuse_missing_codes(ArrayReader& targets, const TargetInfo* trained) {
  constexpr double kDeviations = 10;
  constexpr std::int64_t kMostValues = 1 << 20;
  const ArrayHeader& header = targets.header();
  if (header.type.is_text()) return;
  const std::int64_t stride = header.rows() * header.row_values() / kMostValues + 1;
  std::vector<TargetSample> samples(header.row_values());
  for (std::int64_t row = 0; row < header.rows(); ++row) {
    const std::span<const double> values = targets.next_numbers();
    for (std::size_t i = 0; i < samples.size(); ++i) {
      TargetSample& sample = samples[i];
      if (row == 0 || values[i] < sample.least.value) sample.least = {values[i], row};
      if (row == 0 || values[i] > sample.greatest.value) sample.greatest = {values[i], row};
      if (row % stride == 0) sample.values.push_back(values[i]);
    }
  }
  for (std::size_t i = 0; i < samples.size(); ++i) {
    auto& [values, least, greatest] = samples[i];
    if (stride > 1) values.insert(values.end(), {least.value, greatest.value});
    std::ranges::sort(values);
    const std::vector<double> codes = take_missing_codes(values);
    if (codes.empty()) continue;
    const TargetSample::Extreme& code = codes.front() == least.value ? least : greatest;
    if (trained != nullptr &&
        std::abs(code.value - trained->mean[i]) < kDeviations * trained->scale[i])
      continue;
    const char* task =
        header.type.kind == ElementType::Kind::real ? "regression" : "classification";
    refuse_data(
        fmt::format("{}[{}]", targets.name(), code.row),
        fmt::format("the target {:.10g} lies far from the others, which go from {:.6g} to {:.6g}, "
                    "so it may be a code for a missing one",
                    code.value, values.front(), values.back()),
        "if so, remove its rows from both arrays; if it is a value, " +
            (trained != nullptr ? "score what `gpurun predict` gives"
                                : fmt::format("set `data.task: {}`", task)));
  }
}

void refuse_amounts(const ArrayReader& targets, const std::vector<std::string>& classes) {
  constexpr std::int64_t kFewClasses = 20;
  const std::int64_t count = std::ssize(classes);
  if (targets.header().type.is_text() || count <= kFewClasses) return;
  std::vector<std::int64_t> numbers;
  numbers.reserve(classes.size());
  for (const std::string& name : classes) numbers.push_back(std::stoll(name));
  // Classes are numbered from 0 or 1, with few gaps.
  const auto [least, greatest] = std::ranges::minmax(numbers);
  if (targets.header().row_values() > 1 ||
      (least >= 0 && least <= 1 && greatest < count + count / 4))
    return;
  refuse_data(targets.name(),
              fmt::format("the targets are {} different whole numbers from {} to {}, which may be "
                          "classes or amounts",
                          format_count(count), least, greatest),
              "set `data.task` to `classification` or `regression`");
}

}  // namespace gpurun
