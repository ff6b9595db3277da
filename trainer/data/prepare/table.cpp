#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <vector>

#include "trainer/data/checks/dated_split.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/subword_writer.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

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
      encoder.encode_features(row, writer.further());
    });
    encoder.warn_of_unfamiliar_values(name_of(source), dataset.warnings);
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
  pin_layout(train, dialect_of(train.profile, request.spec), dataset.resolved);

  TableInputs inputs = choose_inputs(train, dataset);
  learn_dialect(train, inputs.preprocessing.dialect);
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
