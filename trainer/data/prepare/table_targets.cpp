#include <fmt/core.h>

#include <numeric>

#include "trainer/data/encoders/record.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/profile/target_order.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

/// A label such as `NA`, or empty. `None` and `-` are ordinary labels, except beside yes and no.
std::string gap_among(const WordProfile& words) {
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

bool has_few_whole_values(const ColumnProfile& target) {
  const auto& values = target.spellings();
  const bool whole = std::ranges::all_of(
      values, [](const auto& entry) { return entry.first == std::floor(entry.first); });
  return !target.as_words() && whole && std::ssize(values) <= kMostAutoClasses &&
         !target.role().type;
}

Task guess_task(const ColumnProfile& target) {
  return target.as_words() || has_few_whole_values(target) ? Task::classification
                                                           : Task::regression;
}

Task choose_task(const TableProfile& profile, const DataRequest& request,
                 std::vector<Notice>& notices) {
  const ColumnProfile& target = profile.columns.front();
  if (!has_few_whole_values(target) || request.few_values == FewValues::classes)
    return guess_task(target);
  if (request.few_values == FewValues::numbers) return Task::regression;
  const std::size_t count = target.spellings().size();
  if (count <= 2) return Task::classification;
  const bool ordered = target_has_order(profile);
  notices.push_back(
      {"whole_number_target",
       fmt::format("the {} values of the target {} are read as {}", count, excerpt(target.name()),
                   ordered ? "numbers, since the other columns follow their order"
                           : "classes, since too little shows that their order matters"),
       ordered ? "for classes, set `data.task: classification`"
               : "for numbers, set `data.task: regression`"});
  return ordered ? Task::regression : Task::classification;
}

/// Refuses what only `data.task` or `data.missing` can settle.
void check_doubts(const TableProfile& profile, std::span<const ColumnProfile> columns,
                  const DataRequest& request) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const ColumnProfile& column = columns[i];
    column.check_strays();
    std::string gap = column.as_words() && !column.role().type ? gap_among(*column.words()) : "";
    if (!column.as_words()) {
      ValueSample sample(profile.parsed.rows(), 1 << 14);
      profile.parsed.for_each(i + 1, [&](const ColumnBlock& block) {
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
  const WordProfile* words = columns.front().words();
  if (words == nullptr || columns.front().role().type) return;
  const auto amounts = words->tally({CellKind::date, CellKind::partial_date, CellKind::measure});
  if (amounts.distinct <= kMostAutoClasses) return;
  refuse_data(
      amounts.first.where,
      fmt::format(
          "the target {} holds times or measures such as {}, each of which would be a class",
          excerpt(columns.front().name()), excerpt(amounts.first.cell)),
      "write them as plain numbers, or set `data.task: classification`");
}

/// Of the one target. Sets the class of each row.
std::vector<std::string> learn_classes(const TableProfile& profile, const DataRequest& request,
                                       std::vector<std::int32_t>& row_classes) {
  const ColumnProfile& column = profile.columns.front();
  const WordProfile* words = column.words();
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
    refuse_key(request.places.of("data.target"),
               fmt::format("the target {} has too many different values to be classes; the limit "
                           "is {}",
                           excerpt(column.name()), format_count(kMostClasses)),
               "check the target; for a quantity, set `data.task: regression`");
  }
  const Classes classes(Dictionary(labels).texts());
  std::vector<std::int32_t> ids(labels.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = *classes.find(labels[i]);

  row_classes.resize(profile.parsed.rows());
  profile.parsed.for_each(1, [&](const ColumnBlock& block) {
    std::int64_t row = block.first_row;
    for (const double code : block.column(0)) {
      row_classes[row++] =
          ids[words != nullptr ? static_cast<std::int64_t>(code)
                               : std::ranges::lower_bound(values, code) - values.begin()];
    }
  });
  return classes.names();
}

}  // namespace

void refuse_huge_numbers(const ColumnProfile& column, const std::string& where) {
  refuse_data(where,
              fmt::format("the column {} has numbers too large to compute with, beyond 1e150",
                          excerpt(column.name())),
              "if they stand for missing values, list them in `data.missing`");
}

TargetEncoder learn_table_targets(const TableProfile& profile, const DataRequest& request,
                                  std::vector<std::int32_t>& row_classes,
                                  std::vector<Notice>& notices) {
  const auto columns = std::span(profile.columns).first(request.spec.target.size());
  if (!request.spec.task) check_doubts(profile, columns, request);
  TargetInfo info{.task = request.spec.task ? *request.spec.task
                                            : choose_task(profile, request, notices)};
  if (info.task == Task::classification)
    info.classes = learn_classes(profile, request, row_classes);
  TargetColumns places{.of_numbers = !columns.front().as_words(),
                       .by_value = columns.front().spellings()};
  for (const ColumnProfile& column : columns) {
    info.names.push_back(column.name());
    places.columns.push_back(column.column());
    places.missing.push_back(column.role().missing);
  }
  TargetEncoder encoder(std::move(info));
  encoder.bind(std::move(places), dialect_of(profile, request.spec), request.rules);
  return encoder;
}

void TrainingTable::fit_targets() {
  if (targets.info().task != Task::regression) return;
  std::vector<Moments> moments(roles.targets.size());
  profile.parsed.for_each(moments.size(), [&](const ColumnBlock& block) {
    for (std::size_t row = 0; row < block.rows; ++row) {
      if (holdout.held[block.first_row + row]) continue;
      for (std::size_t i = 0; i < moments.size(); ++i) moments[i].add(block.column(i)[row]);
    }
  });
  for (std::size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].overflowed())
      refuse_huge_numbers(profile.columns[i], request.places.of("data.target"));
  }
  targets.fit(moments);
}

void TrainingTable::encode_targets(const ColumnBlock& block, std::span<std::byte> records) const {
  const std::size_t count = targets.info().mean.size();
  for (std::size_t row = 0; row < block.rows; ++row) {
    if (count == 0) put_value(records, row, row_classes[block.first_row + row]);
    for (std::size_t i = 0; i < count; ++i)
      put_value(records, row * count + i, targets.encode(i, block.column(i)[row]));
  }
}

}  // namespace gpurun
