#include "trainer/data/table/table_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/core/units.h"
#include "trainer/data/missing_codes.h"
#include "trainer/data/moments.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/value_sample.h"

namespace gpurun {
namespace {

/// A label such as `NA`, or empty. `None` and `-` are ordinary labels, except beside yes and no.
std::string gap_among(const WordSurvey& words) {
  const Dictionary& labels = words.spellings();
  const auto has = [&](std::string_view word) {
    for (std::int32_t id = 0; id < labels.size(); ++id) {
      if (is_spelled(labels[id], word)) return true;
    }
    return false;
  };
  const bool yes_or_no = (has("yes") && has("no")) || (has("true") && has("false"));
  for (std::int32_t id = 0; id < labels.size(); ++id) {
    const std::string_view label = labels[id];
    const bool ordinary = is_spelled(label, "none") || is_spelled(label, "nil") ||
                          is_spelled(label, "nat") ||
                          label.find_first_not_of("-.–—") == std::string_view::npos;
    if (is_missing_word(label) && (yes_or_no || !ordinary)) return std::string(label);
  }
  return {};
}

Task guess_task(const ColumnSurvey& target) {
  if (target.as_words()) return Task::classification;
  const auto& values = target.spellings();
  const bool whole = std::ranges::all_of(
      values, [](const auto& entry) { return entry.first == std::floor(entry.first); });
  const bool classes = whole && std::ssize(values) <= kMostAutoClasses && !target.role().type;
  return classes ? Task::classification : Task::regression;
}

}  // namespace

void refuse_huge_numbers(const ColumnSurvey& column, const std::string& where) {
  refuse_data(where,
              fmt::format("the column {} has numbers too large to compute with, beyond 1e150",
                          excerpt(column.name())),
              "if they stand for missing values, list them in `data.missing`");
}

TableTargets::TableTargets(const Survey& survey, const DataRequest& request)
    : survey_(&survey),
      columns_(std::span(survey.columns).first(request.spec.target.size())),
      where_(request.places.of("data.target")) {
  const Dialect dialect = dialect_of(survey, request.spec);
  for (const ColumnSurvey& column : columns_) {
    info_.names.push_back(column.name());
    readers_.emplace_back(column.name(), column.column(), column.role().missing, &dialect,
                          request.rules);
  }
  if (!request.spec.task) check_doubts(request);
  info_.task = request.spec.task ? *request.spec.task : guess_task(columns_.front());
  if (info_.task == Task::classification) learn_classes();
}

void TableTargets::check_doubts(const DataRequest& request) const {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const ColumnSurvey& column = columns_[i];
    column.check_strays();
    std::string gap = column.as_words() && !column.role().type ? gap_among(*column.words()) : "";
    if (!column.as_words()) {
      ValueSample sample(survey_->codes.rows(), 1 << 14);
      survey_->codes.for_each(i + 1, [&](const CodeBlock& block) {
        std::vector<std::uint32_t> rows(block.rows);
        std::iota(rows.begin(), rows.end(), 0U);
        sample.add(block.column(i), rows);
      });
      std::vector<double> values = sample.sorted();
      if (const auto codes = take_missing_codes(values); !codes.empty())
        gap = fmt::format("{}", codes.front());
    }
    if (gap.empty()) continue;
    refuse_key(
        request.places.of("data.target"),
        fmt::format("{} in the target {} may be a value, or stand for a missing one", excerpt(gap),
                    excerpt(column.name())),
        fmt::format("to leave its rows out, set `data.missing: {{{}: [{}]}}`; to learn it, set "
                    "`data.task: {}`",
                    excerpt(column.name()), excerpt(gap),
                    guess_task(column) == Task::regression ? "regression" : "classification"));
  }
  const WordSurvey* words = columns_.front().words();
  if (words == nullptr || columns_.front().role().type) return;
  const auto amounts = words->tally({Sort::date, Sort::partial_date, Sort::measure});
  if (amounts.distinct <= kMostAutoClasses) return;
  refuse_data(
      amounts.first.where,
      fmt::format(
          "the target {} holds times or measures such as {}, each of which would be a class",
          excerpt(columns_.front().name()), excerpt(amounts.first.cell)),
      "write them as plain numbers, or set `data.task: classification`");
}

void TableTargets::learn_classes() {
  const ColumnSurvey& column = columns_.front();
  const WordSurvey* words = column.words();
  std::vector<std::string> labels;  // By code, or by the place among `values`.
  for (std::int32_t id = 0; words != nullptr && id < words->spellings().size(); ++id) {
    labels.emplace_back(words->spellings()[words->merged(id)]);
  }
  std::vector<double> values;
  for (const auto& [value, spelling] : column.spellings()) {
    values.push_back(value);
    labels.push_back(spelling);
  }
  if ((words != nullptr && words->unlisted() > 0) || std::ssize(labels) > kMostClasses) {
    refuse_key(where_,
               fmt::format("the target {} has too many different values to be classes; the limit "
                           "is {}",
                           excerpt(column.name()), format_count(kMostClasses)),
               "check the target; for a quantity, set `data.task: regression`");
  }
  std::vector<std::string> names = labels;
  std::ranges::sort(names);
  // NOLINTNEXTLINE(modernize-use-ranges): clang 14, which builds the fuzzer, has no subranges.
  names.erase(std::unique(names.begin(), names.end()), names.end());
  info_.classes = classes_.emplace(std::move(names)).names();
  std::vector<std::int32_t> ids(labels.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = *classes_->find(labels[i]);

  row_classes_.resize(survey_->codes.rows());
  survey_->codes.for_each(1, [&](const CodeBlock& block) {
    std::int64_t row = block.first_row;
    for (const double code : block.column(0)) {
      row_classes_[row++] =
          ids[words != nullptr ? static_cast<std::int64_t>(code)
                               : std::ranges::lower_bound(values, code) - values.begin()];
    }
  });
}

void TableTargets::fit(const Holdout& holdout) {
  if (classes_) return;
  std::vector<Moments> moments(columns_.size());
  survey_->codes.for_each(moments.size(), [&](const CodeBlock& block) {
    for (std::size_t row = 0; row < block.rows; ++row) {
      if (holdout.held[block.first_row + row]) continue;
      for (std::size_t i = 0; i < moments.size(); ++i) moments[i].add(block.column(i)[row]);
    }
  });
  for (std::size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].overflowed()) refuse_huge_numbers(columns_[i], where_);
    info_.mean.push_back(moments[i].mean());
    info_.scale.push_back(moments[i].scale());
  }
}

bool TableTargets::is_missing(const TableRows& row) const {
  return std::ranges::any_of(columns_, [&](const ColumnSurvey& column) {
    const std::string_view cell = row[column.column()];
    const MissingValues& missing = column.role().missing;
    return column.as_words() ? missing.has(cell) : missing.has_among_numbers(cell);
  });
}

std::int32_t TableTargets::class_of(const TableRows& row) {
  const ColumnSurvey& column = columns_.front();
  const std::string_view cell = row[column.column()];
  if (const auto id = classes_->match(cell)) return *id;
  if (!column.as_words()) {  // The files may write their numbers in different styles.
    readers_.front().enter(row.file());
    const double value = readers_.front().read(cell, row.line());
    const auto found =
        std::isnan(value) ? column.spellings().end() : column.spellings().find(value);
    if (found != column.spellings().end()) return *classes_->find(found->second);
  }
  classes_->refuse_label(row.where(), cell);
}

void TableTargets::encode(const TableRows& row, std::span<std::byte> target) {
  if (classes_) put_value(target, 0, class_of(row));
  for (std::size_t i = 0; i < info_.mean.size(); ++i) {
    const double value = readers_[i].read(row, info_.mean[i], kTargetReach * info_.scale[i]);
    if (std::isnan(value))
      refuse_number(row.where(), info_.names[i], row[columns_[i].column()], false);
    put_value(target, i, standardise(value, info_.mean[i], info_.scale[i]));
  }
}

void TableTargets::encode(const CodeBlock& block, std::span<std::byte> targets) const {
  const std::size_t count = info_.mean.size();
  for (std::size_t row = 0; row < block.rows; ++row) {
    if (classes_) put_value(targets, row, row_classes_[block.first_row + row]);
    for (std::size_t i = 0; i < count; ++i) {
      put_value(targets, row * count + i,
                standardise(block.column(i)[row], info_.mean[i], info_.scale[i]));
    }
  }
}

void TableTargets::report_merges(std::vector<Notice>& notices) const {
  const ColumnSurvey& column = columns_.front();
  if (column.as_words()) column.words()->report_merges(column.name(), notices);
}

void TableTargets::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (classes_) classes_->report_matches(source, notices);
}

}  // namespace gpurun
