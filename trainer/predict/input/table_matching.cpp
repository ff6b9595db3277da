#include "trainer/predict/input/table_matching.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "common/schema/suggest.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/labels.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// A delimiter that no text has, for a table of one column.
constexpr char kNoDelimiter = '\x1f';

bool has(const Names& names, std::string_view name) {
  const std::string lowered = loose_heading(name);
  return std::ranges::any_of(names, [&](const auto& own) { return loose_heading(own) == lowered; });
}

bool names_any(const Names& cells, const Names& columns) {
  Dictionary lowered;
  for (const std::string& column : columns) lowered.add(loose_heading(column));
  return std::ranges::any_of(cells, [&](const std::string& cell) {
    return lowered.find(loose_heading(cell)) != Dictionary::kAbsent;
  });
}

/// `given`, with the training data's encoding unless it names one.
DataSpec with_encoding(DataSpec given, const StoredModel& model) {
  if (!given.encoding) given.encoding = model.preprocessing().dialect.encoding;
  return given;
}

/// A model knows the rows that lay below its table's header, so no other is taken for one.
HeaderHints subheaders_of(const Preprocessing& trained) {
  return {.subheaders = trained.dialect.subheaders,
          .guesses_subheaders = trained.rules == PreprocessingRules::first};
}

/// The first row that is not blank, after the lines that `spec` skips.
Names first_row(const fs::path& file, const TableLayout& like, const DataSpec& spec) {
  TableLayout layout = like;
  layout.header.clear();
  layout.subheaders.clear();
  layout.skip_rows = spec.skip_rows.value_or(0);
  layout.encoding = spec.encoding.value_or("");
  const std::unique_ptr<RowReader> reader = open_rows(file, layout);
  if (!reader->next()) return {};
  return {reader->cells().begin(), reader->cells().end()};
}

TableLayout detected_layout(const fs::path& file, const StoredModel& model, DataSpec spec) {
  const Names inputs = model.preprocessing().input_columns();
  const Names& known = spec.columns.empty() ? model.preprocessing().columns : spec.columns;
  const HeaderHints hints{
      .targets = inputs, .columns = known, .presumed = false, .further = true, .partitions = known};
  const bool open = !spec.delimiter && table_format_of(file) == TableFormat::delimited;
  if (open && inputs.size() == 1 && spec.header.value_or(true)) {
    // Below a lone name, commas and spaces are part of the cells.
    const Names top = first_row(file, {.delimiter = kNoDelimiter}, spec);
    if (top.size() == 1 && has(inputs, top.front())) {
      spec.delimiter = kNoDelimiter;
      spec.header = true;
    }
  }
  const std::string& unusual = model.metadata().scoring.delimiter;
  if (open && !spec.delimiter && !unusual.empty() &&
      first_row(file, {.delimiter = unusual.front()}, spec).size() > 1) {
    spec.delimiter = unusual.front();
  }
  TableLayout layout = detect_layout(file, spec, hints);
  if (layout.header.empty() && !spec.header &&
      names_any(first_row(file, layout, {.encoding = spec.encoding, .skip_rows = layout.skip_rows}),
                known)) {
    spec.header = true;
    layout = detect_layout(file, spec, hints);
  }
  return layout;
}

/// The inputs and, if `labelled`, the targets, in the training table's order.
Names needed_columns(const StoredModel& model, bool labelled) {
  const Dictionary inputs(model.preprocessing().input_columns());
  const Dictionary targets(model.target().names);
  Names needed = model.preprocessing().columns;
  std::erase_if(needed, [&](const std::string& name) {
    const bool target = targets.find(name) != Dictionary::kAbsent;
    return target ? !labelled : inputs.find(name) == Dictionary::kAbsent;
  });
  return needed;
}

/// The training table's columns that a table without names must have, by its width.
std::optional<Names> names_of_width(std::size_t width, const StoredModel& model, bool labelled) {
  const Names& all = model.preprocessing().columns;
  const Dictionary targets(model.target().names);
  Names without_targets = all;
  std::erase_if(without_targets,
                [&](const std::string& name) { return targets.find(name) != Dictionary::kAbsent; });
  for (const Names& names : {all, needed_columns(model, labelled), without_targets}) {
    if (names.size() == width) return names;
  }
  return std::nullopt;
}

Names names_by_position(const fs::path& file, std::size_t width, const StoredModel& model,
                        bool labelled) {
  if (std::optional<Names> names = names_of_width(width, model, labelled)) return *std::move(names);
  const Names& all = model.preprocessing().columns;
  refuse_data(
      file.string(),
      fmt::format("the rows have {} and no names, and the training table had {}: {}",
                  pluralize(static_cast<std::int64_t>(width), "column"), all.size(), excerpts(all)),
      fmt::format("add a header, or give just these in this order: {}",
                  excerpts(needed_columns(model, labelled))));
}

/// Whether a row's cells are values of the model's columns, and not just gaps.
bool fits_model(const Names& row, const Names& names, const StoredModel& model) {
  bool any = false;
  for (const Feature& feature : model.preprocessing().features) {
    const auto at =
        static_cast<std::size_t>(std::ranges::find(names, feature.column) - names.begin());
    if (at >= row.size()) return false;
    const std::string& cell = row[at];
    if (MissingValues(feature.missing).has(cell) || is_missing_word(cell) ||
        feature.bag() != nullptr)
      continue;
    const bool fits = feature.category() ? has(feature.category()->categories, cell)
                      : feature.date()   ? parse_time(cell).has_value()
                                         : parse_styled(cell).has_value();
    if (!fits) return false;
    any = true;
  }
  return any;
}

/// Training can only guess whether a first row is a header or a title. The model knows its values.
TableLayout layout_for(const fs::path& file, const StoredModel& model, DataSpec spec,
                       bool labelled) {
  TableLayout layout = detected_layout(file, model, spec);
  if (spec.header.value_or(false) || !layout.keys.empty() ||
      (layout.header.empty() && layout.title.empty()) ||
      names_any(layout.header, model.preprocessing().columns) ||
      names_any(layout.header, spec.columns)) {
    return layout;
  }
  const Names top = first_row(file, layout, spec);
  const std::optional<Names> names =
      spec.columns.empty() ? names_of_width(top.size(), model, labelled) : spec.columns;
  if (top.size() != layout.columns || !names || !fits_model(top, *names, model)) return layout;
  spec.delimiter = layout.delimiter;
  spec.header = false;
  spec.skip_rows = spec.skip_rows.value_or(0);
  if (!layout.sheet.empty()) spec.sheet = layout.sheet;
  TableLayout bare = detect_layout(file, spec, {.further = true});
  bare.other_sheets = layout.other_sheets;
  return bare;
}

/// Those of `wanted` that are not among `names`. Another spelling counts, unless that is itself one
/// of the `trained` columns.
Names absent_from(Names names, Names wanted, const Names& trained) {
  const Dictionary exact(names);
  const Dictionary known(trained);
  std::erase_if(wanted, [&](const std::string& name) { return exact.find(name) >= 0; });
  std::erase_if(names, [&](const std::string& name) { return known.find(name) >= 0; });
  std::erase_if(wanted, [&](const std::string& name) { return has(names, name); });
  return wanted;
}

/// The model's inputs that these rows leave out, as some training rows did.
Names omitted_inputs(const TableLayout& layout, const Preprocessing& trained) {
  if (layout.keys.empty()) return {};
  Names optional;
  for (const Feature& feature : trained.features) {
    if (takes_gaps(feature) && layout.may_omit(feature.column)) optional.push_back(feature.column);
  }
  // A null object shows its own key. Any other that the model lacks may be a misspelt one.
  Names spare = layout.header;
  std::erase_if(spare, [&](const std::string& key) {
    return has(trained.columns, key) || std::ranges::any_of(optional, [&](const std::string& name) {
             return name.starts_with(key + '.');
           });
  });
  const bool foreign = spare.size() == layout.header.size();
  Names omitted = absent_from(layout.header, optional, trained.columns);
  std::erase_if(omitted, [&](const std::string& name) {
    return foreign || trained.of_text() || !schema::nearest_name(name, spare).empty();
  });
  return omitted;
}

void require_columns(const Table& table, const Names& wanted, const Names& others, bool targets) {
  const Names missing = absent_from(table.names(), wanted, others);
  if (missing.empty()) return;
  Names spare = table.names();
  std::erase_if(spare, [&](const std::string& name) { return has(others, name); });
  const std::string near = schema::nearest_name(missing.front(), spare);
  std::string remedy = targets
                           ? "rows without targets cannot be scored; `gpurun predict` takes them"
                           : "add what is missing; a cell whose value is unknown may be empty";
  if (!near.empty()) {
    remedy = fmt::format("if {} is {}, rename it", excerpt(near), excerpt(missing.front()));
  }
  refuse_data(
      table.files().front().path.string(),
      fmt::format("the {} column{} {} {} missing; the input has {}", targets ? "target" : "model's",
                  missing.size() > 1 ? "s" : "", excerpts(missing),
                  missing.size() > 1 ? "are" : "is", excerpts(table.names())),
      remedy);
}

}  // namespace

Table open_table(const fs::path& file, const std::string& name, const StoredModel& model,
                 const InputRequest& request, std::vector<Notice>& notices) {
  const Names& trained = model.preprocessing().columns;
  const Names inputs = model.preprocessing().input_columns();
  DataSpec spec = with_encoding(request.dialect, model);
  const TableLayout layout = layout_for(file, model, spec, request.labelled);
  require_whole(layout, file.string());
  spec.delimiter = layout.delimiter;
  spec.skip_rows = layout.skip_rows;
  spec.header = !layout.header.empty();
  if (!spec.sheet && !layout.sheet.empty()) spec.sheet = layout.sheet;
  report_sheet(layout, name, notices);
  if (!layout.title.empty()) {
    notices.push_back({"title_skipped",
                       fmt::format("{}: passed over {} above the table, starting with {}", name,
                                   pluralize(layout.skip_rows, layout.is_typed() ? "row" : "line"),
                                   excerpt(layout.title)),
                       "add --set data.skip_rows=N"});
  }
  // Training has read a file of its own like this, whatever the header said.
  const bool had_no_names = !trained.empty() && trained.front() == "c1" &&
                            trained.back() == fmt::format("c{}", trained.size());
  const bool other_names = had_no_names ? !names_any(layout.header, trained)
                                        : model.metadata().scoring.renamed &&
                                              !std::ranges::all_of(inputs, [&](auto& input) {
                                                return has(layout.header, input);
                                              });
  if (spec.columns.empty() && (layout.header.empty() || other_names)) {
    spec.columns = names_by_position(file, layout.columns, model, request.labelled);
    if (!had_no_names || !layout.header.empty() || spec.columns != trained) {
      notices.push_back(
          {"columns_by_position",
           fmt::format("{} {}, so its columns are taken to be {}", name,
                       layout.header.empty() ? "has no header" : "has other names than the model",
                       excerpts(spec.columns)),
           "name the columns in a header, or with --set data.columns=[...]"});
    }
  }
  for (const Feature& feature : model.preprocessing().features) {
    spec.types.emplace(feature.column, feature.type());
  }
  for (const std::string& target : model.target().names) {
    spec.types.emplace(target, ColumnType::number);  // So that it is not taken for dates.
  }
  HeaderHints hints = subheaders_of(model.preprocessing());
  hints.partitions = request.dialect.columns.empty() ? trained : request.dialect.columns;
  if (spec.columns.empty()) hints.gaps = omitted_inputs(layout, model.preprocessing());
  if (!hints.gaps.empty()) {
    notices.push_back(
        {"keys_absent",
         fmt::format("{}: rows without {} have a gap there", name, excerpts(hints.gaps)), ""});
  }
  Table table(std::span(&file, 1), {.spec = spec, .places = {.file = "--set"}}, hints);
  for (const auto& entry : spec.missing_by_column) {
    // The input need not have all that the model knows, such as its target.
    if (std::ranges::count(trained, folded(entry.first), folded) > 0) continue;
    static_cast<void>(table.column(entry.first, "--set data.missing"));
  }
  require_columns(table, inputs, trained, false);
  if (request.labelled) require_columns(table, model.target().names, trained, true);
  return table;
}

bool is_like_training_table(const fs::path& file, const StoredModel& model, const DataSpec& given) {
  const Names& trained = model.preprocessing().columns;
  const TargetInfo& target = model.target();
  try {
    DataSpec spec = with_encoding(given, model);
    const TableLayout layout = detected_layout(file, model, spec);
    if (is_aligning(layout.delimiter)) return false;
    if (names_any(layout.header, trained)) return true;
    if (!layout.keys.empty() || layout.columns != trained.size() || target.names.empty())
      return false;
    // Without names, it is the targets that tell.
    spec.skip_rows = layout.skip_rows + (layout.header.empty() ? 0 : 1);
    const Names row = first_row(file, layout, spec);
    const auto at = static_cast<std::size_t>(std::ranges::find(trained, target.names.front()) -
                                             trained.begin());
    if (at >= row.size()) return false;
    if (target.task == Task::regression) return parse_number(row[at]).has_value();
    if (row[at].empty()) return true;
    Names labels = {row[at]};
    if (target.task == Task::multilabel) {
      if (target.separator.empty()) return parse_yes_or_no(row[at]).has_value();
      labels = split_labels(row[at], target.separator.front());
    }
    Classes classes(target.classes);
    return std::ranges::all_of(
        labels, [&](const std::string& label) { return classes.match(label).has_value(); });
  } catch (const Error&) {
    return false;
  }
}

bool has_single_texts(const fs::path& file, const StoredModel& model, const DataSpec& given) {
  try {
    const TableLayout layout = detected_layout(file, model, with_encoding(given, model));
    return !names_any(layout.header, model.preprocessing().columns) &&
           (layout.columns == 1 || layout.delimiter == ' ');
  } catch (const Error&) {
    return false;
  }
}

bool is_uneven_without_header(const fs::path& file, const StoredModel& model,
                              const DataSpec& given) {
  try {
    const TableLayout layout = detected_layout(file, model, with_encoding(given, model));
    return layout.header.empty() && !layout.title.empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace gpurun
