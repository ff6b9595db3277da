#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/text/formatting.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/labels.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// A record has a value for each.
constexpr std::int64_t kMostLabels = 10'000;

/// An empty cell leaves its row out. Where a column never says no, it may as well mean that.
void check_yes_or_no(const Table& table, const TargetColumns& targets, const DataRequest& request) {
  std::vector<bool> has_no(targets.columns.size());
  std::vector<bool> has_blank(targets.columns.size());
  for (TableRows row(table); row.next();) {
    for (std::size_t i = 0; i < targets.columns.size(); ++i) {
      const std::string_view cell = row[targets.columns[i]];
      if (cell.empty()) has_blank[i] = true;
      if (targets.missing[i].has(cell)) continue;
      const std::optional<bool> yes = parse_yes_or_no(cell);
      if (!yes)
        refuse_yes_or_no(row.where(targets.columns[i]), table.names()[targets.columns[i]], cell);
      if (!*yes) has_no[i] = true;
    }
  }
  for (std::size_t i = 0; i < targets.columns.size(); ++i) {
    if (has_no[i] || !has_blank[i]) continue;
    refuse_key(request.places.of("data.target"),
               fmt::format("the label {} is either yes or empty, which may mean no, or unknown",
                           excerpt(table.names()[targets.columns[i]])),
               "write 0 where it means no");
  }
}

/// Calls `visit` with each cell of the one target that is neither empty nor declared missing.
void for_each_list(const Table& table, const TargetColumns& target,
                   const std::function<void(std::string_view, const TableRows&)>& visit) {
  for (TableRows row(table); row.next();) {
    const std::string_view cell = row[target.columns.front()];
    if (!target.missing.front().has(cell)) visit(cell, row);
  }
}

char find_separator(const Table& table, const TargetColumns& target, const DataRequest& request) {
  std::map<char, std::string> examples;
  bool bracketed = false;
  for_each_list(table, target, [&](std::string_view cell, const TableRows& /*row*/) {
    if (is_bracketed(cell)) {
      bracketed = true;
      return;
    }
    for (const char sign : {';', '|', ','}) {
      if (cell.find(sign) != std::string_view::npos) examples.try_emplace(sign, cell);
    }
  });
  if (examples.size() == 1) return examples.begin()->first;
  if (examples.empty() && bracketed) return ';';
  const std::string where = request.places.of("data.target");
  const std::string name = excerpt(request.spec.target.front());
  if (examples.empty()) {
    refuse_key(where, fmt::format("no cell of {} has ; | or , between labels", name),
               "name the sign in `data.label_separator`, such as \" \"; if a row has one label, "
               "remove `data.task`");
  }
  std::vector<std::string> signs;
  signs.reserve(examples.size());
  for (const auto& [sign, cell] : examples)
    signs.push_back(fmt::format("{} as in {}", sign, excerpt(cell)));
  refuse_key(
      where,
      fmt::format("the labels of {} may be separated by {}", name, and_list(signs, ", or by ")),
      fmt::format("set `data.label_separator`, as in \"{}\"", examples.rbegin()->first));
}

/// Of spellings that differ only in case, the most frequent stands for all.
std::vector<std::string> collect_labels(const Table& table, const TargetColumns& target,
                                        char separator, bool takes_any,
                                        const DataRequest& request) {
  const std::string where = request.places.of("data.target");
  const std::string name = excerpt(request.spec.target.front());
  Dictionary spellings;
  std::vector<std::int64_t> counts;
  for_each_list(table, target, [&](std::string_view cell, const TableRows& row) {
    if (!takes_any && is_missing_word(cell)) {
      refuse_data(
          row.where(),
          fmt::format("{} in the target {} may be a label, or stand for none or for unknown ones",
                      excerpt(cell), name),
          fmt::format("for none, leave the cell empty; to leave its rows out, list it in "
                      "`data.missing`; to learn it, set `data.types: {{{}: category}}`",
                      name));
    }
    for (const std::string& label : split_labels(cell, separator)) {
      const std::int32_t id = spellings.add(label);
      counts.resize(spellings.size());
      ++counts[id];
    }
    if (spellings.size() <= kMostLabels) return;
    refuse_key(
        where,
        fmt::format("the target {} has more than {} labels", name, format_count(kMostLabels)),
        "check the target and `data.label_separator`, or remove the rare labels");
  });
  if (counts.empty())
    refuse_key(where, fmt::format("no cell of {} has a label", name), "check the target");
  Dictionary seen;
  std::vector<std::string> labels;
  for (const std::int32_t id : spellings.most_frequent(counts, 1, kMostLabels)) {
    if (seen.add(folded(plain_spelling(spellings[id]))) == std::ssize(labels))
      labels.emplace_back(spellings[id]);
  }
  return Classes(std::move(labels)).names();
}

}  // namespace

TargetEncoder learn_table_labels(const Table& table, const ColumnRoles& roles,
                                 const DataRequest& request) {
  TargetInfo info{.task = Task::multilabel};
  TargetColumns target{.columns = roles.targets};
  for (const std::size_t column : roles.targets) {
    info.names.push_back(table.names()[column]);
    target.missing.push_back(roles.of[column].missing);
  }
  if (const ColumnRole& role = roles.of[roles.targets.front()]; role.lists_labels) {
    const std::optional<char> stated = request.spec.label_separator;
    const char separator = stated ? *stated : find_separator(table, target, request);
    info.separator = separator;
    info.classes = collect_labels(table, target, separator, role.named_by_job, request);
  } else {
    check_yes_or_no(table, target, request);
    info.classes = info.names;
  }
  TargetEncoder encoder(std::move(info));
  encoder.bind(std::move(target), {}, request.rules);
  return encoder;
}

}  // namespace gpurun
