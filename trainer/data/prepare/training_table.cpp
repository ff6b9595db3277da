#include "trainer/data/prepare/training_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/strata.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

void append(const std::vector<Notice>& found, std::vector<Notice>& told) {
  told.insert(told.end(), found.begin(), found.end());
}

std::map<Split, Table> open_scored(const Sources& sources, const DataSpec& spec, const Table& train,
                                   const ColumnRoles& roles) {
  std::map<Split, Table> tables;
  for (const Split split : {Split::validation, Split::test}) {
    if (!sources[split].given()) continue;
    const Table& table = tables.try_emplace(split, sources[split].files, spec, train).first->second;
    for (const std::size_t target : roles.targets) table.require(target, true);
  }
  return tables;
}

void report_rows_left_out(std::int64_t count, Split split, Dataset& dataset) {
  if (count == 0) return;
  dataset.notices.push_back({"rows_without_target",
                             fmt::format("left out {} of `data.{}` without a target",
                                         pluralize(count, "row"), name_of(split)),
                             ""});
}

std::int64_t count_scored_rows(const Table& table, Split split, const TargetEncoder& targets,
                               Dataset& dataset) {
  std::int64_t rows = 0;
  std::int64_t without_target = 0;
  TableRows row(table);
  while (row.next()) ++(targets.is_missing(row) ? without_target : rows);
  if (rows == 0) {
    refuse_data(table.files().front().path.string(),
                fmt::format("no row of `data.{}` has a target", name_of(split)), kPredictThem);
  }
  report_rows_left_out(without_target, split, dataset);
  append(row.notices(), dataset.notices);
  return rows;
}

/// The folds of the rows that are used, with a 0 for each other row that `predict` would answer.
std::string with_rows_left_out(std::string_view folds, const TrainingTable& train) {
  std::string all;
  TableRows used(train.table);
  bool any_left = used.next();
  const auto take = [&] {
    all += train.targets.is_missing(used) || folds.empty() ? '\0' : folds.front();
    if (all.back() != 0) folds.remove_prefix(1);
    any_left = used.next();
  };
  const auto advance = [](TableRows& row) {
    try {
      return row.next();
    } catch (const Error&) {
      return false;  // `predict` refuses totals that lack cells, which do no harm to training.
    }
  };
  for (TableRows row(train.table, /*every_row=*/true); advance(row);) {
    // Several rows of JSON may be on one line.
    if (any_left && &row.file() == &used.file() && row.line() == used.line() &&
        std::ranges::equal(row.cells(), used.cells())) {
      take();
    } else {
      all += '\0';
    }
  }
  while (any_left) take();
  return all.append(folds);
}

/// Empty for classes, and where the split does not go by the targets.
std::vector<std::int32_t> strata_of(TrainingTable& train) {
  const Task task = train.targets.info().task;
  if (task == Task::multilabel && stratifies_labels(train.request))
    return strata_by_rarest_label(train.table, train.profile.parsed.rows(), train.targets);
  if (task != Task::regression || !stratifies_numbers(train.request)) return {};
  std::vector<double> values;
  train.profile.parsed.for_each(1, [&](const ColumnBlock& block) {
    values.insert(values.end(), block.column(0).begin(), block.column(0).end());
  });
  return strata_by_rank(values, train.request.spec.validation.folds);
}

std::string describe(const TargetInfo& target) {
  if (target.task == Task::regression) return "target, number";
  if (target.task == Task::multilabel)
    return "target, " +
           (target.separator.empty() ? "yes or no" : pluralize(target.outputs(), "label"));
  return fmt::format("target, {} class{}", format_count(target.outputs()),
                     target.outputs() == 1 ? "" : "es");
}

/// A named text, and inherited inputs, are read whatever their cells look like.
std::vector<std::size_t> inputs_to_profile(const Table& table, const ColumnRoles& roles,
                                           const DataRequest& job, const Sources& sources,
                                           TrainingTable::Profiled profiled) {
  if (profiled == TrainingTable::Profiled::targets || !job.inherited_preprocessing.empty() ||
      (!roles.texts.empty() && !(job.pretrained && mixes_inputs(job)))) {
    return {};
  }
  std::vector<std::size_t> inputs = roles.inputs();
  for (const std::size_t text : roles.texts) std::erase(inputs, text);
  if (profiled == TrainingTable::Profiled::beside_images)
    std::erase(inputs, table.find(sources.image_column));
  return inputs;
}

}  // namespace

TrainingTable::TrainingTable(const DataRequest& job, const Sources& sources, Profiled profiled,
                             const std::filesystem::path& scratch_folder, Dataset& dataset,
                             const HashInputs& hash_others)
    : request(job),
      table(sources[Split::train].files, job),
      roles(assign_roles(table, job)),
      image_column(sources.image_column),
      scored(open_scored(sources, job.spec, table, roles)),
      profile(profile_table(table, roles, inputs_to_profile(table, roles, job, sources, profiled),
                            job, scratch_folder)),
      targets(job.spec.task == Task::multilabel
                  ? learn_table_labels(table, roles, job)
                  : learn_table_targets(profile, job, row_classes, dataset.notices)) {
  table.report_layout(dataset.notices);
  for (const auto& [split, other] : scored) other.report_layout(dataset.notices);
  append(profile.notices, dataset.notices);
  report_rows_left_out(profile.rows_without_target, Split::train, dataset);
  if (const ColumnProfile& target = profile.columns.front(); target.as_words()) {
    target.words()->report_merges(target.name(), dataset.notices);
  }

  const std::int64_t rows = profile.parsed.rows();
  const std::vector<std::int32_t> strata = strata_of(*this);
  holdout = choose_holdout(job,
                           {rows, strata.empty() ? row_classes : strata, profile.split_keys,
                            [&] { return hash_others ? hash_others(*this) : hash_inputs(*this); }},
                           dataset);
  if (!dataset.row_folds.empty()) dataset.row_folds = with_rows_left_out(dataset.row_folds, *this);
  fit_targets();
  counts = {rows - holdout.count, holdout.count, 0};
  for (const auto& [split, other] : scored) {
    counts[static_cast<std::size_t>(split)] = count_scored_rows(other, split, targets, dataset);
  }

  dataset.target = targets.info();
  dataset.target.positive = positive_class(dataset.target, row_classes, job.rules);
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    const ColumnRole& role = roles.of[i];
    dataset.columns.push_back(
        {table.names()[i], role.target ? describe(dataset.target) : "left out: " + role.left_out});
  }
}

const Table& TrainingTable::table_of(Split source) const {
  return source == Split::train ? table : scored.at(source);
}

void TrainingTable::for_each_row(Split source,
                                 const std::function<void(const TableRows&, Split)>& visit) const {
  const bool training = source == Split::train;
  // A file may have grown since its rows were counted.
  const std::int64_t rows =
      training ? profile.parsed.rows() : counts[static_cast<std::size_t>(source)];
  TableRows row(table_of(source));
  for (std::int64_t index = 0; index < rows && row.next();) {
    if (targets.is_missing(row)) continue;
    visit(row, training ? holdout.split_of(index) : source);
    ++index;
  }
}

void TrainingTable::leave_out_others(const std::vector<std::size_t>& used, std::string_view reason,
                                     Dataset& dataset) const {
  std::vector<bool> is_used(roles.of.size());
  for (const std::size_t column : used) is_used[column] = true;
  std::vector<std::string> names;
  for (const std::size_t column : roles.inputs()) {
    if (is_used[column]) continue;
    dataset.columns[column].use = fmt::format("left out: {}", reason);
    names.push_back(table.names()[column]);
  }
  if (names.empty()) return;
  dataset.notices.push_back(
      {"columns_left_out", fmt::format("left out, since {}: {}", reason, excerpts(names)), ""});
}

}  // namespace gpurun
