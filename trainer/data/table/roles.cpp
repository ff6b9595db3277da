#include "trainer/data/table/roles.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <utility>

#include "trainer/core/units.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// The columns that one entry of `features` or `ignore` stands for.
std::vector<std::size_t> matches_of(const Table& train, const std::string& entry,
                                    const std::string& where) {
  if (entry.find('*') == std::string::npos || train.find(entry))
    return {train.column(entry, where)};
  std::string pattern;  // Only '*' is special: names hold brackets and question marks.
  for (const char c : entry) {
    if (c == '?' || c == '[' || c == '\\') pattern += '\\';
    pattern += c;
  }
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < train.names().size(); ++i) {
    if (::fnmatch(pattern.c_str(), train.names()[i].c_str(), 0) == 0) columns.push_back(i);
  }
  if (columns.empty()) {
    refuse_key(where, fmt::format("no column matches {}", excerpt(entry)),
               fmt::format("the columns are {}", excerpts(train.names())));
  }
  return columns;
}

void select_columns(Roles& roles, const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  for (Role& role : roles.of) {
    role.input = spec.features.empty();
    role.left_out = "not in `features`";
  }
  if (roles.split_key && spec.validation.by == ValidationSpec::By::group) {
    roles.of[*roles.split_key].input = false;
    roles.of[*roles.split_key].left_out = "it groups the rows for validation";
  }
  for (const std::string& entry : spec.features) {
    for (const std::size_t column : matches_of(train, entry, request.places.of("data.features"))) {
      roles.of[column].input = true;
      if (entry.find('*') == std::string::npos) roles.of[column].insisted = true;
    }
  }
  for (const std::string& entry : spec.ignore) {
    for (const std::size_t column : matches_of(train, entry, request.places.of("data.ignore"))) {
      roles.of[column].input = false;
      roles.of[column].left_out = "in `ignore`";
    }
  }
}

void choose_targets(Roles& roles, const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  const std::string where = request.places.of("data.target");
  if (spec.target.empty()) {
    refuse_key(where, "a table needs `data.target`, the column to predict",
               fmt::format("the columns are {}", excerpts(train.names())));
  }
  if (spec.target.size() > 1 && spec.task == Task::classification) {
    refuse_key(where, "several targets are possible only in a regression", "name one column");
  }
  for (const std::string& name : spec.target) {
    Role& role = roles.of[roles.targets.emplace_back(train.column(name, where))];
    if (role.target) refuse_key(where, excerpt(name) + " is named twice", "name it once");
    role.target = true;
    role.input = false;
    if (role.type == ColumnType::date) {
      refuse_key(request.places.of("data.types." + name),
                 fmt::format("the target {} cannot be a date", excerpt(name)),
                 "predict a number of days, or remove the column from `data.types`");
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

void choose_text(Roles& roles, const Table& train, const DataRequest& request) {
  const TextSpec& text = *request.spec.text;
  const auto check = [&](const char* key, std::optional<std::int64_t> value, std::int64_t least,
                         std::int64_t most) {
    if (!value || (*value >= least && *value <= most)) return;
    refuse_key(request.places.of(key), fmt::format("`{}` is {}", key, *value),
               fmt::format("give a number from {} to {}", least, format_count(most)));
  };
  check("data.text.length", text.length, 1, kLongestText);
  check("data.text.vocabulary", text.vocabulary, kFirstToken + 1, kLargestVocabulary);
  if (text.column.empty()) return;
  const std::string where = request.places.of("data.text.column");
  roles.text = train.column(text.column, where);
  const Role& role = roles.of[*roles.text];
  if (!role.input) {
    refuse_key(where,
               fmt::format("the text column {} is no input: {}", excerpt(text.column),
                           role.target ? "it is the target" : role.left_out),
               "name another column, or let this one be an input");
  }
}

}  // namespace

Roles assign_roles(const Table& train, const DataRequest& request) {
  const DataSpec& spec = request.spec;
  Roles roles{.of = std::vector<Role>(train.names().size())};
  for (const auto& [name, type] : spec.types) {
    Role& role = roles.of[train.column(name, request.places.of("data.types." + name))];
    role.type = type;
    role.insisted = true;
  }
  for (Role& role : roles.of) role.missing = MissingValues(spec.missing);
  for (const auto& [name, values] : spec.missing_by_column) {
    Role& role = roles.of[train.column(name, request.places.of("data.missing." + name))];
    std::vector<std::string> declared = role.missing.declared();
    declared.insert(declared.end(), values.begin(), values.end());
    role.missing = MissingValues(std::move(declared));
  }

  const ValidationSpec& validation = spec.validation;
  const std::string where = request.places.of("data.validation.column");
  if (!validation.source.given() && validation.fraction > 0) {
    if (validation.column.empty() && validation.by == ValidationSpec::By::group) {
      refuse_key(where, "`by: group` needs a `column`", "name the column that tells the groups");
    }
    if (!validation.column.empty() && validation.by == ValidationSpec::By::random) {
      refuse_key(where, "a `column` has no effect on a random choice of rows",
                 "add `by: group` or `by: last`");
    }
    if (!validation.column.empty()) roles.split_key = train.column(validation.column, where);
  }
  select_columns(roles, train, request);
  choose_targets(roles, train, request);
  if (spec.text) choose_text(roles, train, request);
  return roles;
}

}  // namespace gpurun
