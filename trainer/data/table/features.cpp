#include "trainer/data/table/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "trainer/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/moments.h"
#include "trainer/data/table/table_targets.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostCategories = 1000;
constexpr std::int32_t kMostCompared = 10'000;

/// What the training rows hold in one surveyed column.
struct Statistics {
  std::size_t index = 0;
  ColumnKind kind = ColumnKind::empty;
  Moments moments;
  std::vector<std::int64_t> counts;  ///< By the id of a word.
  std::int64_t missing = 0;
  std::int64_t missing_held_out = 0;
};

std::vector<Statistics> gather(const Survey& survey, const Holdout& holdout) {
  std::vector<Statistics> all;
  for (std::size_t i = 0; i < survey.columns.size(); ++i) {
    const ColumnSurvey& column = survey.columns[i];
    if (column.role().target) continue;
    column.check_strays();
    Statistics& statistics = all.emplace_back(Statistics{.index = i, .kind = column.kind()});
    if (statistics.kind == ColumnKind::category) statistics.counts.resize(column.words().size());
  }
  // In "x, y" with x = 1, 2, 3, ..., the counter is what there is to learn from.
  if (all.size() == 1 && all[0].kind == ColumnKind::identifier) {
    const ColumnSurvey& only = survey.columns[all[0].index];
    if (!only.as_words() && only.spellings().empty()) all[0].kind = ColumnKind::number;
  }
  survey.codes.for_each([&](std::int64_t row, std::span<const double> codes) {
    const bool held = holdout.held[row];
    for (Statistics& statistics : all) {
      const double code = codes[statistics.index];
      if (std::isnan(code)) {
        ++(held ? statistics.missing_held_out : statistics.missing);
      } else if (!held && statistics.kind == ColumnKind::number) {
        statistics.moments.add(code);
      } else if (!held && statistics.kind == ColumnKind::category && code >= 0) {
        ++statistics.counts[static_cast<std::size_t>(code)];
      }
    }
  });
  return all;
}

std::string fit_number(const Statistics& statistics, Feature& feature) {
  feature.mean = statistics.moments.mean();
  feature.scale = statistics.moments.scale();
  feature.flagged = statistics.missing > 0;
  const std::int64_t missing = statistics.missing + statistics.missing_held_out;
  return missing > 0 ? fmt::format("number, {} missing", format_count(missing)) : "number";
}

std::string fit_category(const Statistics& statistics, const Dictionary& words, std::int64_t rows,
                         Feature& feature) {
  // A weight that only a row or two of a large table ever touch learns their noise.
  const std::int64_t least = std::min<std::int64_t>(5, 1 + rows / 200);
  feature.type = ColumnType::category;
  for (const std::int32_t id : words.most_frequent(statistics.counts, least, kMostCategories)) {
    feature.categories.emplace_back(words[id]);
  }
  std::string use = "category, " + counted(words.size(), "value");
  if (const std::int64_t rare = words.size() - std::ssize(feature.categories); rare > 0) {
    use += fmt::format(", {} of them rare", format_count(rare));
  }
  if (statistics.missing > 0 && !feature.categories.empty()) feature.categories.emplace_back();
  std::ranges::sort(feature.categories);
  const std::int64_t missing = statistics.missing + statistics.missing_held_out;
  return missing > 0 ? fmt::format("{}, {} missing", use, format_count(missing)) : use;
}

/// Empty for a column that can be used.
std::string_view reason_to_leave_out(const Statistics& statistics, const Feature& feature) {
  switch (statistics.kind) {
    case ColumnKind::number:
      return statistics.moments.count() > 0 ? "" : "empty";
    case ColumnKind::category:
      return feature.categories.empty() ? "only rare values" : "";
    case ColumnKind::identifier:
      return "an identifier";
    case ColumnKind::date:
      return "dates";
    case ColumnKind::free_text:
      return "free text";
    case ColumnKind::empty:
      break;
  }
  return "empty";
}

void report_category(const ColumnSurvey& column, Dataset& dataset) {
  if (const std::string_view word = column.word_among_numbers(); !word.empty()) {
    dataset.notices.push_back(
        {"numbers_as_categories",
         fmt::format("the column {} is mostly numbers, and is read as categories because of {}",
                     excerpt(column.name()), excerpt(word)),
         "if that stands for a missing number, list it in `data.missing`"});
  }
  std::map<std::string, std::string_view> seen;
  for (std::int32_t id = 0; id < std::min(column.words().size(), kMostCompared); ++id) {
    const std::string_view category = column.words()[id];
    const auto [other, fresh] = seen.emplace(loose_name(category), category);
    if (fresh) continue;
    dataset.notices.push_back(
        {"similar_categories",
         fmt::format("in the column {}, {} and {} are different categories", excerpt(column.name()),
                     excerpt(other->second), excerpt(category)),
         "if they are one, spell them alike"});
    break;
  }
}

}  // namespace

FittedFeatures fit_features(const Survey& survey, const Holdout& holdout,
                            const DataRequest& request, Dataset& dataset) {
  FittedFeatures fitted;
  std::vector<std::string> with_gaps;
  for (const Statistics& statistics : gather(survey, holdout)) {
    const ColumnSurvey& column = survey.columns[statistics.index];
    if (statistics.moments.overflowed())
      refuse_huge_numbers(column, request.places.of("data.train"));
    Feature feature{.column = column.name(), .missing = column.role().missing.declared()};
    std::string& use = dataset.columns[column.column()].use;
    if (statistics.kind == ColumnKind::number) use = fit_number(statistics, feature);
    if (statistics.kind == ColumnKind::category) {
      use = fit_category(statistics, column.words(), survey.codes.rows() - holdout.count, feature);
      report_category(column, dataset);
    }
    if (statistics.kind == ColumnKind::free_text) fitted.free_text.push_back(column.column());
    if (const std::string_view reason = reason_to_leave_out(statistics, feature); !reason.empty()) {
      use = fmt::format("left out: {}", reason);
      fitted.left_out.push_back(fmt::format("{} ({})", excerpt(column.name()), reason));
      continue;
    }
    if (feature.flagged) with_gaps.push_back(column.name());
    fitted.features.push_back(std::move(feature));
    fitted.surveyed.push_back(statistics.index);
  }
  if (!with_gaps.empty()) {
    dataset.notices.push_back(
        {"missing_filled",
         fmt::format("missing numbers in {} are filled with the mean, and flagged",
                     excerpts(with_gaps)),
         ""});
  }
  return fitted;
}

}  // namespace gpurun
