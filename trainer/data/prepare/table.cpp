#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <vector>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "trainer/data/checks/dated_split.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/subword_writer.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// What a table gives its model.
struct TableInputs {
  Preprocessing preprocessing;
  /// For each feature, its index in `TableProfile::columns`; empty if the profile does not hold
  /// them.
  std::vector<std::size_t> profiled;
};

Preprocessing fit_text(const TrainingTable& train, std::size_t column, Dataset& dataset) {
  TextSpec spec = train.request.spec.text.value_or(TextSpec{});
  spec.column = train.table.names()[column];
  const MissingValues& missing = train.roles.of[column].missing;
  train.table.require(column, false);
  TextFitter fitter(spec, train.request.rules);
  train.for_each_row(Split::train, [&](const TableRows& row, Split split) {
    if (split == Split::train) fitter.add(missing.has(row[column]) ? "" : row[column]);
  });
  if (fitter.saw_no_token()) {
    refuse_data(
        train.request.places.of("data.text.column"),
        fmt::format("the text column {} is empty in all training rows", excerpt(spec.column)),
        "name another column");
  }
  TextEncoder text = fitter.finish(dataset);
  text.missing = missing.declared();
  train.leave_out_others({column}, "the text is the only input", dataset);
  dataset.columns[column].use = text.describe();
  return text_preprocessing(std::move(text), train.table.names());
}

Preprocessing fit_subwords(const TrainingTable& train, Dataset& dataset) {
  std::vector<SubwordEncoder::Column> columns;
  columns.reserve(train.roles.texts.size());
  for (const std::size_t column : train.roles.texts) {
    columns.push_back({train.table.names()[column], train.roles.of[column].missing.declared()});
  }
  SubwordEncoder text(train.request, std::move(columns), dataset);
  train.leave_out_others(train.roles.texts, "the model takes only text", dataset);
  for (const std::size_t column : train.roles.texts) dataset.columns[column].use = text.describe();
  return text_preprocessing(std::move(text), train.table.names());
}

Preprocessing inherit_columns(const TrainingTable& train, Dataset& dataset) {
  const std::string where = train.request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(train.request.inherited_preprocessing, where);
  if (!inherited.of_table()) {
    refuse_key(where, "these weights were trained on arrays, and the data is a table",
               "give the data as {inputs, targets}");
  }
  std::vector<std::size_t> used;
  const auto adopt = [&](const std::string& name, std::vector<std::string>& missing,
                         const std::string& use) {
    const std::size_t column = train.table.column(name, where);
    const ColumnRole& role = train.roles.of[column];
    if (!role.input) {
      refuse_key(where,
                 fmt::format("these weights need the input {}, which the job does not offer: {}",
                             excerpt(name), role.left_out),
                 "let the column be an input, or train without `model.weights`");
    }
    for (const std::string& value : role.missing.declared()) {
      if (std::ranges::find(missing, value) == missing.end()) missing.push_back(value);
    }
    used.push_back(column);
    dataset.columns[column].use = use + ", as in the starting weights";
  };
  for (Feature& feature : inherited.features) {
    constexpr std::array kUses = {"number", "category", "date"};
    adopt(feature.column, feature.missing, kUses[static_cast<std::size_t>(feature.type())]);
  }
  if (auto& text = inherited.text) adopt(text->column, text->missing, text->describe());
  if (auto& text = inherited.subwords) {
    for (auto& [name, missing] : text->columns) adopt(name, missing, text->describe());
  }
  train.leave_out_others(used, "the starting weights have no such input", dataset);
  if (train.request.spec.text || !train.request.spec.types.empty()) {
    dataset.notices.push_back({"preprocessing_inherited",
                               "the inputs are prepared as for the starting weights, whatever "
                               "`data.text` and `data.types` say of them",
                               "train without `model.weights`"});
  }
  inherited.columns = train.table.names();
  return inherited;
}

/// Settles the inputs: inherited ones, a text, or numbers and categories. Fills in their
/// `columns` of `dataset` and its resolved `text`, and adds notices.
TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset) {
  const DataRequest& request = train.request;
  if (!request.inherited_preprocessing.empty()) return {inherit_columns(train, dataset)};
  if (request.pretrained) return {fit_subwords(train, dataset)};
  if (!train.roles.texts.empty()) return {fit_text(train, train.roles.texts.front(), dataset)};

  FittedFeatures fitted = fit_features(train.profile, train.holdout, request, dataset);
  if (request.spec.text || fitted.features.empty()) {
    if (fitted.free_text.size() == 1) return {fit_text(train, fitted.free_text.front(), dataset)};
    if (request.spec.text || !fitted.free_text.empty()) {
      refuse_key(
          request.places.of("data.text"),
          fmt::format("the table has {} of free text, so the input is not clear",
                      pluralize(std::ssize(fitted.free_text), "column")),
          fmt::format("name one of {} in `data.text.column`", excerpts(train.table.names())));
    }
    refuse_data(request.places.of("data.train"),
                fitted.left_out.empty() ? "no column is left as an input"
                                        : fmt::format("no column can be used as an input: {}",
                                                      list_names(fitted.left_out, 12)),
                "check `data.features` and `data.ignore`; `data.types` overrules a guess, and "
                "`data.text` reads a column as text");
  }
  if (!fitted.left_out.empty()) {
    dataset.notices.push_back({"columns_left_out", "left out: " + list_names(fitted.left_out, 12),
                               "`data.types` overrules a guess, and `data.ignore` confirms it"});
  }
  Preprocessing preprocessing{.columns = train.table.names(),
                              .features = std::move(fitted.features),
                              .rules = request.rules};
  preprocessing.input.channels = preprocessing.format().width;
  return {std::move(preprocessing), std::move(fitted.profiled)};
}

/// The records of a block of codes. Those that are trained on come first in the two long lists.
struct alignas(kCacheLine) EncodedBlock {
  std::vector<std::byte> inputs;
  std::vector<std::byte> targets;
  std::vector<std::byte> held_inputs;
  std::vector<std::byte> held_targets;
};

/// Moves the rows that are held out to `held`, and the others up in their place.
void set_aside(std::span<std::byte> records, const ColumnBlock& block, const Holdout& holdout,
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
void write_profiled(const TrainingTable& train, const TableInputs& inputs, StoreWriter& writer) {
  const RowEncoder encoder(inputs.preprocessing, train.table,
                           train.request.places.of("data.train"));
  // For each feature that is a category: the slot of a missing cell, an unlisted word, each word.
  std::vector<std::vector<std::int32_t>> slots(inputs.profiled.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const ColumnProfile& column = train.profile.columns[inputs.profiled[i]];
    if (!column.as_words()) continue;
    slots[i] = {encoder.slot_of(i, ""), encoder.other_slot(i)};
    const Dictionary& words = column.words()->spellings();
    for (std::int32_t id = 0; id < words.size(); ++id) {
      slots[i].push_back(encoder.slot_of(i, words[column.words()->merged(id)]));
    }
  }
  const auto input_bytes = static_cast<std::size_t>(inputs.preprocessing.format().input_bytes());
  const std::size_t target_bytes = train.roles.targets.size() * sizeof(float);
  std::vector<EncodedBlock> encoded(pipeline_workers(train.request.context.threads));
  const auto encode = [&](int worker, const ColumnBlock& block) {
    encoded[worker].inputs.resize(block.rows * input_bytes);
    encoded[worker].targets.resize(block.rows * target_bytes);
    const std::span<std::byte> records = encoded[worker].inputs;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const std::span<const double> codes = block.column(inputs.profiled[i]);
      if (slots[i].empty()) encoder.put_numbers(i, codes, records);
      for (std::size_t row = 0; row < block.rows && !slots[i].empty(); ++row) {
        const double entry = std::isnan(codes[row]) ? 0 : codes[row] - WordProfile::kUnlisted + 1;
        encoder.put_slot(i, slots[i][static_cast<std::int32_t>(entry)],
                         records.subspan(row * input_bytes));
      }
    }
    train.encode_targets(block, encoded[worker].targets);
    set_aside(encoded[worker].inputs, block, train.holdout, encoded[worker].held_inputs);
    set_aside(encoded[worker].targets, block, train.holdout, encoded[worker].held_targets);
  };
  const auto write = [&](int worker, const ColumnBlock& /*block*/) {
    const EncodedBlock& done = encoded[worker];
    const auto kept = [](std::span<const std::byte> all, const std::vector<std::byte>& held) {
      return all.first(all.size() - held.size());
    };
    writer.add_rows(Split::train, kept(done.inputs, done.held_inputs),
                    kept(done.targets, done.held_targets));
    writer.add_rows(Split::validation, done.held_inputs, done.held_targets);
  };
  const std::vector<BlockStage> stages = {{false, encode}, {true, write}};
  train.profile.parsed.run_stages(stages, train.request.context, "storing the rows");
}

/// Writes the rows in one split's files from their cells.
void write_parsed(TrainingTable& train, Split source, const Preprocessing& preprocessing,
                  StoreWriter& writer, Dataset& dataset) {
  RowEncoder encoder(preprocessing, train.table_of(source), train.request.places.of("data"));
  train.for_each_row(source, [&](const TableRows& row, Split split) {
    const StoreWriter::Row record = writer.add_row(split);
    encoder.encode(row, record.input);
    train.targets.encode(row, record.target);
  });
  encoder.warn_of_unfamiliar_values(name_of(source), dataset.warnings);
  train.targets.report_matches(name_of(source), dataset.notices);
}

void write_subwords(TrainingTable& train, const Sources& sources,
                    const Preprocessing& preprocessing, const std::filesystem::path& store,
                    Dataset& dataset) {
  SubwordWriter writer(store, preprocessing, train.counts, train.request, dataset);
  for (const Split source : kSplits) {
    if (!sources[source].given()) continue;
    RowEncoder encoder(preprocessing, train.table_of(source), train.request.places.of("data"));
    train.for_each_row(source, [&](const TableRows& row, Split split) {
      train.targets.encode(row, writer.add(encoder.texts_of(row), row.where(), split));
    });
    train.targets.report_matches(name_of(source), dataset.notices);
  }
  writer.finish(dataset);
}

/// In a table of words alone, a header is hard to tell from a row, but for its label.
void check_first_row(const TrainingTable& train) {
  const Table& table = train.table;
  const TargetEncoder& targets = train.targets;
  const std::span<const std::int32_t> classes = train.row_classes;
  if (train.request.spec.header || !train.profile.columns.front().as_words() ||
      !table.files().front().layout.header.empty() || classes.empty() ||
      std::ssize(classes) < 5 * targets.info().outputs() ||
      std::count(classes.begin(), classes.end(), classes.front()) > 1) {
    return;
  }
  refuse_data(table.files().front().where(table.files().front().layout.skip_rows + 1),
              fmt::format("only this row has the class {}, so it may be a header or data",
                          excerpt(targets.info().classes[classes.front()])),
              "set `data.header` to true or false");
}

/// A key of the job holds for every file, so only what all files share can be pinned.
void pin_layout(const TrainingTable& train, const Dialect& dialect, DataSpec& resolved) {
  const TableLayout& first = train.table.files().front().layout;
  resolved.decimal = dialect.decimal == ',' ? dialect.decimal : std::nullopt;
  resolved.date_order = dialect.date_order;
  resolved.delimiter = is_aligning(first.delimiter) ? ' ' : first.delimiter;
  resolved.header = !first.header.empty();
  resolved.skip_rows = first.skip_rows;
  const auto compare = [&](const Table& table) {
    for (const Table::File& other : table.files()) {
      const TableLayout& layout = other.layout;
      if (layout.delimiter != first.delimiter) resolved.delimiter.reset();
      if (layout.header.empty() != first.header.empty()) resolved.header.reset();
      if (layout.skip_rows != first.skip_rows) resolved.skip_rows.reset();
      const CellFormat& shown = other.formats.overall;
      if (shown.decimal != ',' || layout.delimiter == ',') resolved.decimal.reset();
      if (shown.date_order != resolved.date_order) resolved.date_order.reset();
    }
  };
  compare(train.table);
  for (const auto& [split, other] : train.scored) compare(other);
}

}  // namespace

void prepare_table(const DataRequest& request, const Sources& sources,
                   const std::filesystem::path& store) {
  for (const SourceSpec& source : sources.by_split) {
    std::ranges::for_each(source.files, require_regular_file);
  }
  Dataset dataset;
  TrainingTable train(request, sources, TrainingTable::Profiled::targets_and_inputs,
                      store.parent_path(), dataset);
  const Dialect dialect = dialect_of(train.profile, request.spec);
  pin_layout(train, dialect, dataset.resolved);

  TableInputs inputs = choose_inputs(train, dataset);
  // Inherited inputs are not profiled, so what is known of them stands.
  Dialect& usual = inputs.preprocessing.dialect;
  if (dialect.decimal) usual.decimal = dialect.decimal;
  if (dialect.date_order) usual.date_order = dialect.date_order;
  usual.encoding = dialect.encoding;
  usual.subheaders = train.table.subheaders();
  if (!dialect.exact_columns.empty()) usual.exact_columns = dialect.exact_columns;
  usual.signs.insert(dialect.signs.begin(), dialect.signs.end());
  check_first_row(train);
  if (train.holdout.count > 0)
    note_random_split_of_dates(request.spec.validation, inputs.preprocessing, dataset.notices);
  if (inputs.preprocessing.subwords) {
    write_subwords(train, sources, inputs.preprocessing, store, dataset);
    return;
  }

  StoreWriter writer = begin_store(store, inputs.preprocessing, train.counts, dataset);
  if (inputs.profiled.empty() || dataset.target.task == Task::multilabel) {
    write_parsed(train, Split::train, inputs.preprocessing, writer, dataset);
  } else {
    write_profiled(train, inputs, writer);
  }
  for (const auto& [split, other] : train.scored) {
    write_parsed(train, split, inputs.preprocessing, writer, dataset);
  }
  writer.finish(dataset);
}

}  // namespace gpurun
