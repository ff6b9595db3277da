#include "trainer/data/table/table_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "trainer/core/units.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/moments.h"

namespace gpurun {
namespace {

Task guess_task(const ColumnSurvey& target) {
  target.check_strays();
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
  for (const ColumnSurvey& column : columns_) info_.names.push_back(column.name());
  info_.task = request.spec.task ? *request.spec.task : guess_task(columns_.front());
  if (info_.task == Task::classification) learn_classes();
}

void TableTargets::learn_classes() {
  const ColumnSurvey& column = columns_.front();
  std::vector<std::string> labels(column.words().size());
  for (std::int32_t id = 0; id < column.words().size(); ++id) labels[id] = column.words()[id];
  std::vector<double> values;
  for (const auto& [value, spelling] : column.spellings()) {
    values.push_back(value);
    labels.push_back(spelling);
  }
  if (column.has_unlisted() || std::ssize(labels) > kMostClasses) {
    refuse_key(where_,
               fmt::format("the target {} has too many different values to be classes; the limit "
                           "is {}",
                           excerpt(column.name()), format_count(kMostClasses)),
               "check the target; for a quantity, set `data.task: regression`");
  }
  info_.classes = classes_.emplace(labels).names();
  std::vector<std::int32_t> ids(labels.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = *classes_->find(labels[i]);

  row_classes_.resize(survey_->codes.rows());
  survey_->codes.for_each([&](std::int64_t row, std::span<const double> codes) {
    row_classes_[row] =
        ids[column.as_words() ? static_cast<std::int64_t>(codes[0])
                              : std::ranges::lower_bound(values, codes[0]) - values.begin()];
  });
}

void TableTargets::fit(const Holdout& holdout) {
  if (classes_) return;
  std::vector<Moments> moments(columns_.size());
  survey_->codes.for_each([&](std::int64_t row, std::span<const double> codes) {
    if (holdout.held[row]) return;
    for (std::size_t i = 0; i < moments.size(); ++i) moments[i].add(codes[i]);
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
    return column.role().missing.has(cell) || (!column.as_words() && is_missing_word(cell));
  });
}

void TableTargets::encode(const TableRows& row, std::span<std::byte> target) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::string_view cell = row[columns_[i].column()];
    if (classes_) {
      const auto id = classes_->match(cell);
      if (!id) classes_->refuse_label(row.where(), cell);
      put_value(target, i, *id);
    } else {
      const auto value = parse_number(cell);
      if (!value) refuse_number(row.where(), columns_[i].name(), cell, false);
      put_value(target, i, standardise(*value, info_.mean[i], info_.scale[i]));
    }
  }
}

void TableTargets::encode(std::int64_t index, std::span<const double> codes,
                          std::span<std::byte> target) const {
  if (classes_) put_value(target, 0, row_classes_[index]);
  for (std::size_t i = 0; i < info_.mean.size(); ++i) {
    put_value(target, i, standardise(codes[i], info_.mean[i], info_.scale[i]));
  }
}

void TableTargets::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (classes_) classes_->report_matches(source, notices);
}

}  // namespace gpurun
