#include "trainer/data/table/prepare_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "trainer/data/refuse.h"
#include "trainer/data/store/store_file.h"
#include "trainer/data/table/inputs.h"
#include "trainer/data/table/relay.h"
#include "trainer/data/table/row_encoder.h"

namespace gpurun {
namespace {

/// The table of a split that has files of its own.
struct ScoredTable {
  Split split;
  Table table;
};

/// The records of a block of codes. Those that are trained on come first in the two long lists.
struct alignas(kCacheLine) EncodedBlock {
  std::vector<std::byte> inputs;
  std::vector<std::byte> targets;
  std::vector<std::byte> held_inputs;
  std::vector<std::byte> held_targets;
};

/// Moves the rows that are held out to `held`, and the others up in their place.
void set_aside(std::span<std::byte> records, const CodeBlock& block, const Holdout& holdout,
               std::vector<std::byte>& held) {
  const std::size_t row_bytes = records.size() / block.rows;
  held.clear();
  std::size_t start = 0;  // Of the rows since the last that was held out.
  for (std::size_t row = 0; row <= block.rows; ++row) {
    if (row < block.rows && !holdout.held[block.first_row + row]) continue;
    std::byte* const end = records.data() + row * row_bytes;
    std::memmove(records.data() + start - held.size(), records.data() + start,
                 row * row_bytes - start);
    if (row < block.rows) held.insert(held.end(), end, end + row_bytes);
    start = (row + 1) * row_bytes;
  }
}

/// Writes the rows of the training files from their codes, which saves parsing them again.
void write_surveyed(const TrainingTable& train, const TableInputs& inputs, StoreWriter& writer) {
  const RowEncoder encoder(inputs.preprocessing, train.table,
                           train.request.places.of("data.train"));
  // For each feature that is a category: the slot of a missing cell, an unlisted word, each word.
  std::vector<std::vector<std::int32_t>> slots(inputs.surveyed.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const ColumnSurvey& column = train.survey.columns[inputs.surveyed[i]];
    if (!column.as_words()) continue;
    slots[i] = {encoder.slot_of(i, ""), encoder.other_slot(i)};
    const Dictionary& words = column.words()->spellings();
    for (std::int32_t id = 0; id < words.size(); ++id) {
      slots[i].push_back(encoder.slot_of(i, words[column.words()->merged(id)]));
    }
  }
  const auto input_bytes = static_cast<std::size_t>(inputs.preprocessing.format().input_bytes());
  const std::size_t target_bytes = train.roles.targets.size() * sizeof(float);
  std::vector<EncodedBlock> encoded(relay_workers(train.request.context.threads));
  const auto encode = [&](int worker, const CodeBlock& block) {
    encoded[worker].inputs.resize(block.rows * input_bytes);
    encoded[worker].targets.resize(block.rows * target_bytes);
    const std::span<std::byte> records = encoded[worker].inputs;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const std::span<const double> codes = block.column(inputs.surveyed[i]);
      if (slots[i].empty()) encoder.put_numbers(i, codes, records);
      for (std::size_t row = 0; row < block.rows && !slots[i].empty(); ++row) {
        const double entry = std::isnan(codes[row]) ? 0 : codes[row] - WordSurvey::kUnlisted + 1;
        encoder.put_slot(i, slots[i][static_cast<std::int32_t>(entry)],
                         records.subspan(row * input_bytes));
      }
    }
    train.targets.encode(block, encoded[worker].targets);
    set_aside(encoded[worker].inputs, block, train.holdout, encoded[worker].held_inputs);
    set_aside(encoded[worker].targets, block, train.holdout, encoded[worker].held_targets);
  };
  const auto write = [&](int worker, const CodeBlock& /*block*/) {
    const EncodedBlock& done = encoded[worker];
    const auto kept = [](std::span<const std::byte> all, const std::vector<std::byte>& held) {
      return all.first(all.size() - held.size());
    };
    writer.add_rows(Split::train, kept(done.inputs, done.held_inputs),
                    kept(done.targets, done.held_targets));
    writer.add_rows(Split::validation, done.held_inputs, done.held_targets);
  };
  const std::vector<BlockLeg> legs = {{false, encode}, {true, write}};
  train.survey.codes.relay(legs, train.request.context, "storing the rows");
}

/// Writes at most `limit` rows that have a target, each to `split_of(its index among them)`.
template <typename SplitOf>
void write_parsed(const Table& table, std::int64_t limit, SplitOf split_of, RowEncoder& encoder,
                  TableTargets& targets, StoreWriter& writer) {
  TableRows row(table);
  for (std::int64_t index = 0; index < limit && row.next();) {
    if (targets.is_missing(row)) continue;
    const StoreWriter::Row record = writer.add_row(split_of(index++));
    encoder.encode(row, record.input);
    targets.encode(row, record.target);
  }
}

void report_rows_left_out(std::int64_t count, Split split, Dataset& dataset) {
  if (count == 0) return;
  dataset.notices.push_back({"rows_without_target",
                             fmt::format("left out {} of `data.{}` without a target",
                                         counted(count, "row"), name_of(split)),
                             ""});
}

std::int64_t count_scored_rows(const ScoredTable& scored, const TableTargets& targets,
                               Dataset& dataset) {
  std::int64_t rows = 0;
  std::int64_t without_target = 0;
  TableRows row(scored.table);
  while (row.next()) ++(targets.is_missing(row) ? without_target : rows);
  if (rows == 0) {
    refuse_data(scored.table.files().front().path.string(),
                fmt::format("no row of `data.{}` has a target", name_of(scored.split)),
                "rows without targets cannot be scored: train without this file, then give it to "
                "`gpurun predict`");
  }
  report_rows_left_out(without_target, scored.split, dataset);
  dataset.notices.insert(dataset.notices.end(), row.notices().begin(), row.notices().end());
  dataset.warnings.insert(dataset.warnings.end(), row.warnings().begin(), row.warnings().end());
  return rows;
}

/// In a table of words alone, a header is hard to tell from a row, but for its label.
void warn_about_first_row(const Table& table, const TableTargets& targets, Dataset& dataset) {
  const std::span<const std::int32_t> classes = targets.row_classes();
  if (!table.files().front().layout.header.empty() || classes.empty() ||
      std::ssize(classes) < 5 * targets.info().outputs() ||
      std::count(classes.begin(), classes.end(), classes.front()) > 1) {
    return;
  }
  dataset.warnings.push_back({"possible_header",
                              fmt::format("only the first row has the class {}",
                                          excerpt(targets.info().classes[classes.front()])),
                              "if that row is a header, set `data.header: true`"});
}

/// A key of the job holds for every file, so only what all files share can be pinned.
void pin_layout(const Table& train, const std::vector<ScoredTable>& others, const Dialect& dialect,
                DataSpec& resolved) {
  const Layout& first = train.files().front().layout;
  resolved.decimal = dialect.decimal == ',' ? dialect.decimal : std::nullopt;
  resolved.date_order = dialect.date_order;
  resolved.delimiter = is_aligning(first.delimiter) ? ' ' : first.delimiter;
  resolved.header = !first.header.empty();
  resolved.skip_rows = first.skip_rows;
  // The defaults stay open: rows further down may show something else.
  if (!first.seen_encoding.empty() && first.seen_encoding != kUtf8) {
    resolved.encoding = first.seen_encoding;
  }
  const auto compare = [&](const Table& table) {
    for (const Table::File& other : table.files()) {
      const Layout& layout = other.layout;
      if (layout.delimiter != first.delimiter) resolved.delimiter.reset();
      if (layout.header.empty() != first.header.empty()) resolved.header.reset();
      if (layout.skip_rows != first.skip_rows) resolved.skip_rows.reset();
      if (layout.seen_encoding != first.seen_encoding) resolved.encoding.reset();
      const Conventions& shown = other.clues.overall;
      if (shown.decimal != ',' || layout.delimiter == ',') resolved.decimal.reset();
      if (shown.date_order != resolved.date_order) resolved.date_order.reset();
    }
  };
  compare(train);
  for (const ScoredTable& other : others) compare(other.table);
}

}  // namespace

void prepare_table(const DataRequest& request, const Sources& sources,
                   const std::filesystem::path& store) {
  for (const SourceSpec& source : sources.by_split) {
    std::ranges::for_each(source.files, require_regular_file);
  }
  Dataset dataset;
  const Table table(sources[Split::train].files, request);
  const Roles roles = assign_roles(table, request);
  table.report_layout(dataset.notices);
  std::vector<ScoredTable> others;
  for (const Split split : {Split::validation, Split::test}) {
    if (!sources[split].given()) continue;
    others.push_back({split, Table(sources[split].files, request.spec, table)});
    for (const std::size_t target : roles.targets) others.back().table.require(target, true);
    others.back().table.report_layout(dataset.notices);
  }

  const Survey survey =
      survey_table(table, roles, inputs_to_survey(roles, request), request, store.parent_path());
  const std::int64_t rows = survey.codes.rows();
  const Dialect dialect = dialect_of(survey, request.spec);
  pin_layout(table, others, dialect, dataset.resolved);
  // A key would settle the dates that are left out for want of one.
  if (std::ranges::count(survey.columns, ColumnKind::unread_dates, &ColumnSurvey::kind) > 0) {
    dataset.resolved.date_order.reset();
  }
  dataset.notices.insert(dataset.notices.end(), survey.notices.begin(), survey.notices.end());
  dataset.warnings = survey.warnings;
  report_rows_left_out(survey.rows_without_target, Split::train, dataset);
  TableTargets targets(survey, request);
  targets.report_merges(dataset.notices);
  const Holdout holdout =
      choose_holdout(request, {rows, targets.row_classes(), survey.split_keys}, dataset.notices);
  targets.fit(holdout);
  const TrainingTable train{request, table, roles, survey, targets, holdout};
  TableInputs inputs = choose_inputs(train, dataset);
  // Inherited inputs are not surveyed, so what is known of them stands.
  Dialect& usual = inputs.preprocessing.dialect;
  if (dialect.decimal) usual.decimal = dialect.decimal;
  if (dialect.date_order) usual.date_order = dialect.date_order;
  if (!dialect.encoding.empty()) usual.encoding = dialect.encoding;
  if (!dialect.exact_columns.empty()) usual.exact_columns = dialect.exact_columns;
  usual.signs.insert(dialect.signs.begin(), dialect.signs.end());
  dataset.input = inputs.preprocessing.input;
  dataset.target = targets.info();
  dataset.preprocessing = write_preprocessing(inputs.preprocessing);
  warn_about_classes(dataset.target.classes, rows, dataset.warnings);
  warn_about_first_row(table, targets, dataset);

  RowCounts counts = {rows - holdout.count, holdout.count, 0};
  for (const ScoredTable& other : others) {
    counts[static_cast<std::size_t>(other.split)] = count_scored_rows(other, targets, dataset);
  }
  RecordFormat format = inputs.preprocessing.format();
  format.targets = std::ssize(roles.targets);
  StoreWriter writer(store, format, counts);
  const auto write = [&](const Table& source, Split split, std::int64_t limit, auto split_of) {
    RowEncoder encoder(inputs.preprocessing, source, request.places.of("data"));
    write_parsed(source, limit, split_of, encoder, targets, writer);
    encoder.warn_about_strangers(name_of(split), dataset.warnings);
    targets.report_matches(name_of(split), dataset.notices);
  };
  if (inputs.surveyed.empty()) {
    write(table, Split::train, rows, [&](std::int64_t row) { return holdout.split_of(row); });
  } else {
    write_surveyed(train, inputs, writer);
  }
  for (const ScoredTable& other : others) {
    write(other.table, other.split, counts[static_cast<std::size_t>(other.split)],
          [&](std::int64_t) { return other.split; });
  }
  writer.finish(dataset);
}

}  // namespace gpurun
