#include "trainer/data/profile/column_roles.h"

#include <fmt/core.h>

#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// The columns that one entry of `features` or `ignore` stands for.
std::vector<std::size_t> matches_of(const Table& train, const std::string& entry,
                                    const std::string& where) {
  if (entry.find('*') == std::string::npos || train.find(entry))
    return {train.column(entry, where)};
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < train.names().size(); ++i) {
    if (matches_wildcard(entry, train.names()[i])) columns.push_back(i);
  }
  if (columns.empty()) {
    refuse_key(where, fmt::format("no column matches {}", excerpt(entry)),
               fmt::format("the columns are {}", excerpts(train.names())));
  }
  return columns;
}

void select_columns(ColumnRoles& roles, const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  for (ColumnRole& role : roles.of) {
    role.input = spec.features.empty();
    role.left_out = "not in `features`";
  }
  const TableLayout& layout = train.files().front().layout;
  for (ColumnRole& role : std::span(roles.of).last(layout.spills ? layout.optional_columns : 0)) {
    role.input = false;
    role.left_out = "it is read as part of the text before it";
  }
  if (roles.split_key && spec.validation.by == ValidationSpec::By::group) {
    roles.of[*roles.split_key].input = false;
    roles.of[*roles.split_key].left_out = "it groups the rows for validation";
  }
  for (const std::string& entry : spec.features) {
    for (const std::size_t column : matches_of(train, entry, request.places.of("data.features"))) {
      roles.of[column].input = true;
      if (entry.find('*') == std::string::npos) roles.of[column].named_by_job = true;
    }
  }
  for (const std::string& entry : spec.ignore) {
    for (const std::size_t column : matches_of(train, entry, request.places.of("data.ignore"))) {
      roles.of[column].input = false;
      roles.of[column].left_out = "in `ignore`";
    }
  }
}

void choose_targets(ColumnRoles& roles, const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  const std::string where = request.places.of("data.target");
  if (spec.target.empty()) {
    refuse_key(where, "a table needs `data.target`, the column to predict",
               fmt::format("the columns are {}", excerpts(train.names())));
  }
  if (spec.target.size() > 1 && spec.task == Task::classification) {
    refuse_key(where, "several targets are possible only in a regression, or as labels",
               "name one column; for columns of yes and no, set `data.task: multilabel`");
  }
  for (const std::string& name : spec.target) {
    ColumnRole& role = roles.of[roles.targets.emplace_back(train.column(name, where))];
    if (role.target) refuse_key(where, excerpt(name) + " is named twice", "name it once");
    role.target = true;
    role.input = false;
    role.left_out = "it is the target";
    if (role.type == ColumnType::date) {
      refuse_key(request.places.of("data.types." + name),
                 fmt::format("the target {} cannot be a date", excerpt(name)),
                 "predict a number of days, or remove the column from `data.types`");
    }
    if (role.type == ColumnType::text || role.type == ColumnType::image) {
      refuse_key(request.places.of("data.types." + name),
                 fmt::format("the target {} cannot be a text or an image", excerpt(name)),
                 "remove it from `data.types`");
    }
    if (spec.task == Task::multilabel) {
      if (role.type == ColumnType::number) {
        refuse_key(request.places.of("data.types." + name),
                   fmt::format("the target {} holds labels, and cannot be a number", excerpt(name)),
                   "remove it from `data.types`");
      }
      role.type = ColumnType::category;
      role.lists_labels = spec.target.size() == 1;
      continue;
    }
    if (spec.task != Task::regression && spec.target.size() == 1) continue;
    if (role.type == ColumnType::category) {
      refuse_key(request.places.of("data.types." + name),
                 fmt::format("the target {} of a regression cannot be a category", excerpt(name)),
                 "remove it from `data.types`");
    }
    role.type = ColumnType::number;
  }
}

}  // namespace

std::vector<std::size_t> ColumnRoles::inputs() const {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < of.size(); ++i) {
    if (of[i].input) columns.push_back(i);
  }
  return columns;
}

std::size_t input_column(const Table& train, const ColumnRoles& roles, const KeyLocations& places,
                         std::string_view key, const std::string& name) {
  const std::string where = places.of(fmt::format("data.{}.column", key));
  const std::size_t column = train.column(name, where);
  if (const ColumnRole& role = roles.of[column]; !role.input) {
    refuse_key(where,
               fmt::format("the {} column {} is no input: {}", key, excerpt(name), role.left_out),
               "name another column, or let this one be an input");
  }
  return column;
}

ColumnRoles assign_roles(const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  ColumnRoles roles{.of = std::vector(train.names().size(),
                                      ColumnRole{.missing = MissingValues(spec.missing),
                                                 .rules = request.rules,
                                                 .may_be_bag = request.mixes_by_default()})};
  for (const auto& [name, type] : spec.types) {
    ColumnRole& role = roles.of[train.column(name, request.places.of("data.types." + name))];
    role.type = type;
    role.named_by_job = true;
  }
  for (const auto& [name, values] : spec.missing_by_column) {
    ColumnRole& role = roles.of[train.column(name, request.places.of("data.missing." + name))];
    std::vector<std::string> declared = role.missing.declared();
    declared.insert(declared.end(), values.begin(), values.end());
    role.missing = MissingValues(std::move(declared));
  }

  const ValidationSpec& validation = spec.validation;
  if (!validation.source.given() && validation.fraction > 0 && !validation.column.empty()) {
    roles.split_key = train.column(validation.column, request.places.of("data.validation.column"));
  }
  select_columns(roles, train, request);
  choose_targets(roles, train, request);
  if (spec.text && !spec.text->column.empty()) {
    for (const std::string& name : {spec.text->column, spec.text->second_column}) {
      if (!name.empty())
        roles.texts.push_back(input_column(train, roles, request.places, "text", name));
    }
    if (roles.texts.size() == 2 && roles.texts.front() == roles.texts.back()) {
      refuse_key(request.places.of("data.text.column"),
                 excerpt(spec.text->column) + " is named twice",
                 "name it once, or name the other text of the pair");
    }
  }
  return roles;
}

}  // namespace gpurun
