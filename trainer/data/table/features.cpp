#include "trainer/data/table/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "trainer/data/missing_codes.h"
#include "trainer/data/moments.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/calendar.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/data/table/table_targets.h"
#include "trainer/data/table/value_sample.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostCategories = 1000;
constexpr std::size_t kColumnsPerLeg = 8;
constexpr std::size_t kMostLegs = 16;

/// What the training rows hold in one surveyed column.
struct alignas(kCacheLine) Statistics {
  std::size_t index = 0;
  ColumnKind kind = ColumnKind::empty;
  ValueSample sample;
  Moments moments;  ///< For `Rules::first`.
  CycleWatch cycles;
  std::vector<std::int64_t> counts;  ///< By the id of a word.
  std::int64_t missing = 0;
  std::int64_t missing_held_out = 0;

  [[nodiscard]] bool has_values() const {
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
    } else if (statistics.has_values()) {
      const bool by_moments = survey.columns[statistics.index].role().rules == Rules::first;
      statistics.sample.add(codes, rows.trained);
      if (!by_moments && statistics.kind != ColumnKind::date) continue;
      for (const std::uint32_t row : rows.trained) {
        if (is_gap(row)) continue;
        if (by_moments) statistics.moments.add(codes[row]);
        if (statistics.kind == ColumnKind::date) statistics.cycles.add(codes[row]);
      }
    }
  }
}

std::vector<Statistics> gather(const Survey& survey, const Holdout& holdout,
                               const PreparationContext& context) {
  std::vector<Statistics> all;
  const ValueSample blank(
      survey.codes.rows(),
      std::clamp<std::int64_t>((1 << 20) / std::ssize(survey.columns), 256, 16384));
  for (std::size_t i = 0; i < survey.columns.size(); ++i) {
    const ColumnSurvey& column = survey.columns[i];
    if (column.role().target) continue;
    column.check_strays();
    Statistics& statistics =
        all.emplace_back(Statistics{.index = i, .kind = column.kind(), .sample = blank});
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
    if (!statistics.has_values()) continue;
    statistics.missing = survey.codes.rows() - holdout.count - statistics.sample.count();
  }
  return all;
}

std::string with_missing(const std::string& use, const Statistics& statistics) {
  const std::int64_t missing = statistics.missing + statistics.missing_held_out;
  return missing > 0 ? fmt::format("{}, {} missing", use, format_count(missing)) : use;
}

void fit_values(const Statistics& statistics, const ColumnSurvey& column, Feature& feature) {
  feature.flagged = statistics.missing > 0;
  if (statistics.sample.count() == 0) return;
  if (column.role().rules == Rules::first) {
    feature.scaling = {statistics.moments.mean(), statistics.moments.scale()};
    return;
  }
  std::vector<double> values = statistics.sample.sorted();
  if (statistics.kind == ColumnKind::number) {
    // Under the flag, the value tells the kinds of gap apart, so that nothing is lost.
    double kind = feature.flagged ? 1 : 0;
    for (const double code : take_missing_codes(values)) feature.codes[code] = kind++;
    feature.flagged = kind > 0;
  }
  feature.scaling = fit_scaling(values);
}

std::string fit_number(const Statistics& statistics, const ColumnSurvey& column, Feature& feature) {
  feature.unit = column.reading().unit;
  const NumberReader& reader = *column.numbers();
  std::string use = "number";
  if (!reader.unit().empty()) use += " in " + reader.unit();
  if (reader.unit() == "%") use += " (5% is 0.05)";
  if (reader.mark_shown() == ',') use += " with a decimal comma";
  if (reader.mark_shown() == '.') use += " with commas between thousands";
  for (const auto& [code, value] : feature.codes) use += fmt::format(", {} as a gap", code);
  return with_missing(use, statistics);
}

std::string fit_date(const Statistics& statistics, const DateReader& reader, Feature& feature) {
  feature.type = ColumnType::date;
  feature.cycles = statistics.cycles.cycles();
  const auto order = reader.order_shown();
  const std::string read =
      order ? fmt::format(", {} ({})", describe(*order), reader.example()) : "";
  return with_missing(fmt::format("date{}{}: {}", read, reader.unit() == "UTC" ? " in UTC" : "",
                                  describe(feature.cycles)),
                      statistics);
}

std::string fit_category(const Statistics& statistics, const ColumnSurvey& column,
                         std::int64_t rows, Feature& feature) {
  const WordSurvey& survey = *column.words();
  const Dictionary& words = survey.spellings();
  const std::int64_t values = words.size() - survey.merges();
  // A weight that only a row or two of a large table ever touch learns their noise; and the
  // value of a single row may be a name, which must not travel with the model.
  const std::int64_t least =
      std::clamp<std::int64_t>(1 + rows / 200, column.role().rules == Rules::first ? 1 : 2, 5);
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
      return statistics.sample.count() > 0 ? "" : "empty";
    case ColumnKind::category:
      return feature.categories.empty() ? "only rare values" : "";
    case ColumnKind::identifier:
      return "an identifier";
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
  column.words()->report_merges(column.name(), dataset.notices);
}

}  // namespace

FittedFeatures fit_features(const Survey& survey, const Holdout& holdout,
                            const DataRequest& request, Dataset& dataset) {
  FittedFeatures fitted;
  std::vector<std::string> with_gaps;
  for (const Statistics& statistics : gather(survey, holdout, request.context)) {
    const ColumnSurvey& column = survey.columns[statistics.index];
    Feature feature{.column = column.name(), .missing = column.role().missing.declared()};
    if (statistics.has_values()) fit_values(statistics, column, feature);
    if (!std::isfinite(feature.scaling.centre) || !(feature.scaling.scale < 1e150))
      refuse_huge_numbers(column, request.places.of("data.train"));
    std::string& use = dataset.columns[column.column()].use;
    if (statistics.kind == ColumnKind::number) use = fit_number(statistics, column, feature);
    if (statistics.kind == ColumnKind::date) use = fit_date(statistics, *column.dates(), feature);
    if (statistics.kind == ColumnKind::category) {
      use = fit_category(statistics, column, survey.codes.rows() - holdout.count, feature);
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
         fmt::format("missing numbers in {} are flagged, in an input of their own",
                     excerpts(with_gaps)),
         ""});
  }
  return fitted;
}

}  // namespace gpurun
