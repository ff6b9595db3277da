#include "trainer/data/table/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "trainer/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/calendar.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/data/table/moments.h"
#include "trainer/data/table/table_targets.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostCategories = 1000;
constexpr std::int32_t kMostCompared = 10'000;
constexpr std::size_t kColumnsPerLeg = 8;
constexpr std::size_t kMostLegs = 16;

/// What the training rows hold in one surveyed column.
struct alignas(kCacheLine) Statistics {
  std::size_t index = 0;
  ColumnKind kind = ColumnKind::empty;
  Moments moments;
  CycleWatch cycles;
  std::vector<std::int64_t> counts;  ///< By the id of a word.
  std::int64_t missing = 0;
  std::int64_t missing_held_out = 0;

  [[nodiscard]] bool has_moments() const {
    return kind == ColumnKind::number || kind == ColumnKind::date;
  }
};

/// The rows of a block that are trained on, and those that are held out.
struct alignas(kCacheLine) BlockRows {
  std::vector<std::uint32_t> trained;
  std::vector<std::uint32_t> held;

  void divide(const CodeBlock& block, const Holdout& holdout) {
    trained.clear();
    held.clear();
    for (std::uint32_t row = 0; row < block.rows; ++row) {
      (holdout.held[block.first_row + row] ? held : trained).push_back(row);
    }
  }
};

void add_block(std::span<Statistics> part, const Survey& survey, const CodeBlock& block,
               const BlockRows& rows) {
  std::vector<Moments::Column> numbers;
  for (Statistics& statistics : part) {
    const std::span<const double> codes = block.column(statistics.index);
    const auto is_gap = [&](std::uint32_t row) { return std::isnan(codes[row]); };
    statistics.missing_held_out += std::ranges::count_if(rows.held, is_gap);
    if (statistics.kind == ColumnKind::category) {
      const WordSurvey& words = *survey.columns[statistics.index].words();
      statistics.missing += std::ranges::count_if(rows.trained, is_gap);
      for (const std::uint32_t row : rows.trained) {
        if (codes[row] >= 0)
          ++statistics.counts[words.merged(static_cast<std::int32_t>(codes[row]))];
      }
    } else if (statistics.kind == ColumnKind::date) {
      for (const std::uint32_t row : rows.trained) {
        if (!is_gap(row)) statistics.cycles.add(codes[row]);
      }
    }
    if (statistics.has_moments()) numbers.push_back({&statistics.moments, codes.data()});
  }
  Moments::add_side_by_side(numbers, rows.trained);
}

std::vector<Statistics> gather(const Survey& survey, const Holdout& holdout,
                               const PreparationContext& context) {
  std::vector<Statistics> all;
  for (std::size_t i = 0; i < survey.columns.size(); ++i) {
    const ColumnSurvey& column = survey.columns[i];
    if (column.role().target) continue;
    column.check_strays();
    Statistics& statistics = all.emplace_back(Statistics{.index = i, .kind = column.kind()});
    if (statistics.kind == ColumnKind::category) {
      statistics.counts.resize(column.words()->spellings().size());
    }
  }
  // In "x, y" with x = 1, 2, 3, ..., the counter is what there is to learn from.
  if (all.size() == 1 && all[0].kind == ColumnKind::identifier) {
    const ColumnSurvey& only = survey.columns[all[0].index];
    if (!only.as_words() && only.spellings().empty()) all[0].kind = ColumnKind::number;
  }
  // Beside a text, a date is hardly what there is to learn from.
  const auto usable = [&](const Statistics& statistics) {
    return statistics.kind == ColumnKind::number || statistics.kind == ColumnKind::category ||
           (statistics.kind == ColumnKind::date &&
            survey.columns[statistics.index].role().insisted);
  };
  const auto is_text = [](const Statistics& statistics) {
    return statistics.kind == ColumnKind::free_text;
  };
  if (std::ranges::none_of(all, usable) && std::ranges::any_of(all, is_text)) {
    std::erase_if(all, [](const Statistics& other) { return other.kind == ColumnKind::date; });
  }
  if (all.empty()) return all;
  std::vector<BlockRows> rows(relay_workers(context.threads));
  std::vector<BlockLeg> legs = {
      {false, [&](int worker, const CodeBlock& block) { rows[worker].divide(block, holdout); }}};
  const std::size_t step = kColumnsPerLeg * (1 + all.size() / (kColumnsPerLeg * kMostLegs));
  for (std::size_t first = 0; first < all.size(); first += step) {
    const auto part = std::span(all).subspan(first, std::min(step, all.size() - first));
    legs.push_back({true, [&, part](int worker, const CodeBlock& block) {
                      add_block(part, survey, block, rows[worker]);
                    }});
  }
  survey.codes.relay(legs, context, "measuring the columns");
  for (Statistics& statistics : all) {
    if (!statistics.has_moments()) continue;
    statistics.missing = survey.codes.rows() - holdout.count - statistics.moments.count();
  }
  return all;
}

std::string with_missing(const std::string& use, const Statistics& statistics) {
  const std::int64_t missing = statistics.missing + statistics.missing_held_out;
  return missing > 0 ? fmt::format("{}, {} missing", use, format_count(missing)) : use;
}

void fit_moments(const Statistics& statistics, Feature& feature) {
  feature.mean = statistics.moments.mean();
  feature.scale = statistics.moments.scale();
  feature.flagged = statistics.missing > 0;
}

std::string fit_number(const Statistics& statistics, const ColumnSurvey& column, Feature& feature) {
  fit_moments(statistics, feature);
  feature.unit = column.reading().unit;
  const NumberReader& reader = *column.numbers();
  std::string use = "number";
  if (!reader.unit().empty()) use += " in " + reader.unit();
  if (reader.unit() == "%") use += " (5% is 0.05)";
  if (reader.mark_shown() == ',') use += " with a decimal comma";
  if (reader.mark_shown() == '.') use += " with commas between thousands";
  return with_missing(use, statistics);
}

std::string fit_date(const Statistics& statistics, const DateReader& reader, Feature& feature) {
  fit_moments(statistics, feature);
  feature.type = ColumnType::date;
  feature.cycles = statistics.cycles.cycles();
  const auto order = reader.order_shown();
  const std::string read =
      order ? fmt::format(", {} ({})", describe(*order), reader.example()) : "";
  return with_missing(fmt::format("date{}: {}", read, describe(feature.cycles)), statistics);
}

std::string fit_category(const Statistics& statistics, const WordSurvey& survey, std::int64_t rows,
                         Feature& feature) {
  const Dictionary& words = survey.spellings();
  const std::int64_t values = words.size() - survey.merges();
  // A weight that only a row or two of a large table ever touch learns their noise.
  const std::int64_t least = std::min<std::int64_t>(5, 1 + rows / 200);
  feature.type = ColumnType::category;
  for (const std::int32_t id : words.most_frequent(statistics.counts, least, kMostCategories)) {
    feature.categories.emplace_back(words[id]);
  }
  std::string use = "category, " + counted(values, "value");
  if (const std::int64_t rare = values - std::ssize(feature.categories); rare > 0) {
    use += fmt::format(", {} of them rare", format_count(rare));
  }
  if (statistics.missing > 0 && !feature.categories.empty()) feature.categories.emplace_back();
  std::ranges::sort(feature.categories);
  return with_missing(use, statistics);
}

/// Empty for a column that can be used.
std::string_view reason_to_leave_out(const Statistics& statistics, const Feature& feature) {
  switch (statistics.kind) {
    case ColumnKind::number:
    case ColumnKind::date:
      return statistics.moments.count() > 0 ? "" : "empty";
    case ColumnKind::category:
      return feature.categories.empty() ? "only rare values" : "";
    case ColumnKind::identifier:
      return "an identifier";
    case ColumnKind::unread_dates:
      return "dates that are ambiguous or do not exist";
    case ColumnKind::free_text:
      return "free text";
    case ColumnKind::empty:
      break;
  }
  return "empty";
}

void report_category(const ColumnSurvey& column, Dataset& dataset) {
  if (const std::string word = column.word_among_numbers(); !word.empty()) {
    dataset.notices.push_back(
        {"numbers_as_categories",
         fmt::format("the column {} is mostly numbers, and is read as categories because of {}",
                     excerpt(column.name()), excerpt(word)),
         "if that stands for a missing number, list it in `data.missing`"});
  }
  const WordSurvey& words = *column.words();
  words.report_merges(column.name(), dataset.notices);
  std::map<std::string, std::string_view> seen;
  for (std::int32_t id = 0; id < std::min(words.spellings().size(), kMostCompared); ++id) {
    if (words.merged(id) != id) continue;
    const std::string_view category = words.spellings()[id];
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

/// A spreadsheet that loses a date's format writes the days since 1900.
void report_day_numbers(const ColumnSurvey& column, const Feature& feature, Dataset& dataset) {
  const std::string name = lower_case(column.name());
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  const bool named = name == "day" || has("date") || has("datum") || has("stamp");
  if (!named || column.role().type || feature.mean < 30'000 || feature.mean > 55'000 ||
      feature.scale > 5000) {
    return;
  }
  dataset.notices.push_back(
      {"dates_as_numbers",
       fmt::format("the column {} is read as numbers, and may be a spreadsheet's dates around {}",
                   excerpt(column.name()), format_date(time_of_number(feature.mean))),
       fmt::format("if so, set `data.types: {{{}: date}}`", excerpt(column.name()))});
}

}  // namespace

FittedFeatures fit_features(const Survey& survey, const Holdout& holdout,
                            const DataRequest& request, Dataset& dataset) {
  FittedFeatures fitted;
  std::vector<std::string> with_gaps;
  for (const Statistics& statistics : gather(survey, holdout, request.context)) {
    const ColumnSurvey& column = survey.columns[statistics.index];
    if (statistics.moments.overflowed())
      refuse_huge_numbers(column, request.places.of("data.train"));
    Feature feature{.column = column.name(), .missing = column.role().missing.declared()};
    std::string& use = dataset.columns[column.column()].use;
    if (statistics.kind == ColumnKind::number) {
      use = fit_number(statistics, column, feature);
      report_day_numbers(column, feature, dataset);
    }
    if (statistics.kind == ColumnKind::date) use = fit_date(statistics, *column.dates(), feature);
    if (statistics.kind == ColumnKind::category) {
      use = fit_category(statistics, *column.words(), survey.codes.rows() - holdout.count, feature);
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
