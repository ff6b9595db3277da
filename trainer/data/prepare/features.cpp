#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "trainer/data/encoders/bag_fitter.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr std::size_t kColumnsPerStage = 8;
constexpr std::size_t kMostStages = 16;

/// What the training rows hold in one profiled column.
struct alignas(kCacheLine) ColumnStatistics {
  std::size_t index = 0;
  ColumnKind kind = ColumnKind::empty;
  ValueSample sample;
  Moments moments;  ///< For `PreprocessingRules::first`.
  CycleFitter cycles;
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

  void divide(const ColumnBlock& block, const Holdout& holdout) {
    trained.clear();
    held.clear();
    for (std::uint32_t row = 0; row < block.rows; ++row) {
      (holdout.held[block.first_row + row] ? held : trained).push_back(row);
    }
  }
};

void add_block(std::span<ColumnStatistics> part, const TableProfile& profile,
               const ColumnBlock& block, const BlockRows& rows) {
  for (ColumnStatistics& statistics : part) {
    const std::span<const double> codes = block.column(statistics.index);
    const auto is_gap = [&](std::uint32_t row) { return std::isnan(codes[row]); };
    statistics.missing_held_out += std::ranges::count_if(rows.held, is_gap);
    if (statistics.kind == ColumnKind::category) {
      const WordProfile& words = *profile.columns[statistics.index].words();
      statistics.missing += std::ranges::count_if(rows.trained, is_gap);
      for (const std::uint32_t row : rows.trained) {
        if (codes[row] >= 0)
          ++statistics.counts[words.merged(static_cast<std::int32_t>(codes[row]))];
      }
    } else if (statistics.has_values()) {
      const bool by_moments =
          profile.columns[statistics.index].role().rules == PreprocessingRules::first;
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

std::vector<ColumnStatistics> gather_statistics(const TrainingTable& train, bool in_bags) {
  const TableProfile& profile = train.profile;
  const Holdout& holdout = train.holdout;
  const PreparationContext& context = train.request.context;
  const bool is_all_there_is =
      train.roles.inputs().size() + train.roles.targets.size() == profile.columns.size();
  std::vector<ColumnStatistics> all;
  const ValueSample blank(
      profile.parsed.rows(),
      std::clamp<std::int64_t>((1 << 20) / std::ssize(profile.columns), 256, 16384));
  for (std::size_t i = 0; i < profile.columns.size(); ++i) {
    const ColumnProfile& column = profile.columns[i];
    if (column.role().target) continue;
    column.check_strays();
    ColumnStatistics& statistics =
        all.emplace_back(ColumnStatistics{.index = i, .kind = column.kind(), .sample = blank});
    if (statistics.kind == ColumnKind::category) {
      statistics.counts.resize(column.words()->spellings().size());
    }
  }
  // In "x, y" with x = 1, 2, 3, ..., the counter is what there is to learn from.
  if (is_all_there_is && all.size() == 1 && all[0].kind == ColumnKind::identifier) {
    const ColumnProfile& only = profile.columns[all[0].index];
    if (!only.as_words() && only.spellings().empty()) all[0].kind = ColumnKind::number;
  }
  const auto usable = [&](const ColumnStatistics& statistics) {
    return outweighs_a_text(profile.columns[statistics.index]);
  };
  const auto is_text = [](const ColumnStatistics& statistics) {
    return statistics.kind == ColumnKind::free_text;
  };
  if (!in_bags && std::ranges::none_of(all, usable) && std::ranges::any_of(all, is_text)) {
    std::erase_if(all,
                  [](const ColumnStatistics& other) { return other.kind == ColumnKind::date; });
  }
  if (all.empty()) return all;
  std::vector<BlockRows> rows(pipeline_workers(context.threads));
  std::vector<BlockStage> stages = {
      {false, [&](int worker, const ColumnBlock& block) { rows[worker].divide(block, holdout); }}};
  const std::size_t step = kColumnsPerStage * (1 + all.size() / (kColumnsPerStage * kMostStages));
  for (std::size_t first = 0; first < all.size(); first += step) {
    const auto part = std::span(all).subspan(first, std::min(step, all.size() - first));
    stages.push_back({true, [&, part](int worker, const ColumnBlock& block) {
                        add_block(part, profile, block, rows[worker]);
                      }});
  }
  profile.parsed.run_stages(stages, context, "measuring the columns");
  for (ColumnStatistics& statistics : all) {
    if (!statistics.has_values()) continue;
    statistics.missing = profile.parsed.rows() - holdout.count - statistics.sample.count();
  }
  return all;
}

NumberEncoder fit_values(const ColumnStatistics& statistics, const ColumnProfile& column) {
  const bool has_missing = statistics.missing > 0;
  if (statistics.sample.count() == 0) return {.flagged = has_missing};
  if (column.role().rules == PreprocessingRules::first)
    return {{statistics.moments.mean(), statistics.moments.scale()}, has_missing};
  if (statistics.kind == ColumnKind::date)
    return {fit_scaling(statistics.sample.sorted()), has_missing};
  return NumberEncoder::fit(statistics.sample.sorted(), has_missing);
}

std::string describe_number(const NumberEncoder& encoder, const ColumnProfile& column) {
  const NumberReader& reader = *column.numbers();
  std::string use = "number";
  if (!reader.unit().empty()) use += " in " + reader.unit();
  if (reader.unit() == "%") use += " (5% is 0.05)";
  if (reader.mark_shown() == ',') use += " with a decimal comma";
  if (reader.mark_shown() == '.') use += " with commas between thousands";
  for (const auto& [code, value] : encoder.codes) use += fmt::format(", {} as a gap", code);
  return use;
}

std::string describe_date(const DateEncoder& encoder, const DateReader& reader) {
  const auto order = reader.order_shown();
  const std::string read =
      order ? fmt::format(", {} ({})", describe(*order), reader.example()) : "";
  return fmt::format("date{}{}: {}", read, reader.unit() == "UTC" ? " in UTC" : "",
                     encoder.describe());
}

std::string describe_category(const CategoryEncoder& encoder, const WordProfile& words) {
  const std::int64_t values = words.spellings().size() - words.merges();
  const std::int64_t rare =
      values - std::ssize(encoder.categories) + std::ranges::count(encoder.categories, "");
  return "category, " + pluralize(values, "value") +
         (rare > 0 ? fmt::format(", {} of them rare", format_count(rare)) : "");
}

/// Empty for a column that can be used.
std::string_view reason_to_leave_out(const ColumnStatistics& statistics, const Feature& feature) {
  switch (statistics.kind) {
    case ColumnKind::number:
    case ColumnKind::date:
      return statistics.sample.count() > 0 ? "" : "empty";
    case ColumnKind::category:
      return feature.category()->categories.empty() ? "only rare values" : "";
    case ColumnKind::identifier:
      return "an identifier";
    case ColumnKind::free_text:
      if (feature.bag()) return feature.bag()->counts.empty() ? "only rare words" : "";
      return "free text";
    case ColumnKind::empty:
      break;
  }
  return "empty";
}

void report_category(const ColumnProfile& column, Dataset& dataset) {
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

bool outweighs_a_text(const ColumnProfile& column) {
  // Beside a text, a date is hardly what there is to learn from.
  const ColumnKind kind = column.kind();
  return kind == ColumnKind::number || kind == ColumnKind::category ||
         (kind == ColumnKind::date && column.role().named_by_job);
}

std::vector<BagEncoder> fit_bags(const TrainingTable& train, std::span<const std::size_t> columns) {
  if (columns.empty()) return {};
  std::vector fitters(columns.size(), BagFitter(train.counts.front(), std::ssize(columns)));
  for (const std::size_t column : columns) train.table.require(column, false);
  train.for_each_row(Split::train, [&](const TableRows& row, Split split) {
    for (std::size_t i = 0; i < columns.size() && split == Split::train; ++i) {
      const std::string_view cell = row[columns[i]];
      fitters[i].add(train.roles.of[columns[i]].missing.has(cell) ? "" : cell);
    }
  });
  return BagFitter::finish(fitters);
}

FittedFeatures fit_features(const TrainingTable& train, bool in_bags, Dataset& dataset) {
  const TableProfile& profile = train.profile;
  const Holdout& holdout = train.holdout;
  const DataRequest& request = train.request;
  FittedFeatures fitted;
  const std::vector<ColumnStatistics> all = gather_statistics(train, in_bags);
  for (const ColumnStatistics& statistics : all) {
    if (statistics.kind == ColumnKind::free_text)
      fitted.free_text.push_back(profile.columns[statistics.index].column());
  }
  std::vector<BagEncoder> bags;
  if (in_bags) bags = fit_bags(train, fitted.free_text);
  auto next_bag = bags.begin();
  std::vector<std::string> with_gaps;
  for (const ColumnStatistics& statistics : all) {
    const ColumnProfile& column = profile.columns[statistics.index];
    Feature feature{.column = column.name(), .missing = column.role().missing.declared()};
    std::string& use = dataset.columns[column.column()].use;
    NumberEncoder number =
        statistics.has_values() ? fit_values(statistics, column) : NumberEncoder{};
    if (!std::isfinite(number.scaling.centre) || !(number.scaling.scale < 1e150))
      refuse_huge_numbers(column, request.places.of("data.train"));
    if (statistics.kind == ColumnKind::number) {
      number.unit = column.mode().unit;
      feature.encoder = number;
      use = describe_number(number, column);
    } else if (statistics.kind == ColumnKind::date) {
      feature.encoder = DateEncoder{number, statistics.cycles.cycles()};
      use = describe_date(*feature.date(), *column.dates());
    } else if (statistics.kind == ColumnKind::category) {
      feature.encoder = CategoryEncoder::fit(column.words()->spellings(), statistics.counts,
                                             profile.parsed.rows() - holdout.count,
                                             statistics.missing > 0, request.rules);
      use = describe_category(*feature.category(), *column.words());
      report_category(column, dataset);
    } else if (statistics.kind == ColumnKind::free_text && in_bags) {
      feature.encoder = std::move(*next_bag++);
      use = feature.bag()->describe();
    }
    if (const std::int64_t missing = statistics.missing + statistics.missing_held_out; missing > 0)
      use += fmt::format(", {} missing", format_count(missing));
    if (std::string_view reason = reason_to_leave_out(statistics, feature); !reason.empty()) {
      if (request.pretrained && column.name() == train.image_column)
        reason = "images, which a model for text does not take";
      use = fmt::format("left out: {}", reason);
      fitted.left_out.push_back(fmt::format("{} ({})", excerpt(column.name()), reason));
      continue;
    }
    if (number.flagged) with_gaps.push_back(column.name());
    fitted.features.push_back(std::move(feature));
    fitted.profiled.push_back(statistics.index);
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
