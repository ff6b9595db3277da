// Which of a table's columns are inputs, and as what.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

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
  for (const std::size_t column : train.roles.texts) dataset.columns[column].use = text.describe();
  Preprocessing preprocessing = text_preprocessing(std::move(text), train.table.names());
  if (mixes_inputs(train.request)) {
    preprocessing.features = choose_further_inputs(train, dataset);
  } else {
    train.leave_out_others(train.roles.texts, "the model takes only text", dataset);
  }
  return preprocessing;
}

Preprocessing of_features(const TrainingTable& train, std::vector<Feature> features) {
  return feature_preprocessing(std::move(features), train.table.names(), train.request.rules);
}

Preprocessing fit_named_text(const TrainingTable& train, Dataset& dataset) {
  const std::size_t column = train.roles.texts.front();
  for (const std::size_t other : train.roles.inputs()) {
    if (other == column || train.roles.of[other].type != ColumnType::text) continue;
    refuse_key(
        train.request.places.of("data.text.column"),
        fmt::format("`data.text.column` makes {} the only input, and {} has the type `text`",
                    excerpt(train.table.names()[column]), excerpt(train.table.names()[other])),
        "remove `data.text`, and give both columns that type");
  }
  if (!takes_text_as_bag(train.request)) return fit_text(train, column, dataset);
  const BagEncoder bag = fit_bags(train, train.roles.texts).front();
  if (bag.counts.empty()) return fit_text(train, column, dataset);
  train.leave_out_others({column}, "the text is the only input", dataset);
  dataset.columns[column].use = bag.describe();
  return of_features(
      train, {{train.table.names()[column], train.roles.of[column].missing.declared(), bag}});
}

bool takes_bags(const DataRequest& request) {
  return mixes_inputs(request) && !request.spec.text &&
         request.first_layer != FirstLayer::embedding;
}

void report_left_out(const FittedFeatures& fitted, Dataset& dataset) {
  if (fitted.left_out.empty()) return;
  dataset.notices.push_back({"columns_left_out", "left out: " + list_names(fitted.left_out, 12),
                             "`data.types` overrules a guess, and `data.ignore` confirms it"});
}

}  // namespace

bool learns_from_text(const TrainingTable& train) {
  if (!train.roles.texts.empty()) return true;
  const auto inputs = std::span(train.profile.columns).subspan(train.roles.targets.size());
  return std::ranges::count(inputs, ColumnKind::free_text, &ColumnProfile::kind) > 0 &&
         (train.request.spec.text || takes_bags(train.request) ||
          std::ranges::none_of(inputs, outweighs_a_text));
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
    constexpr std::array kUses = {"number", "category", "date", "text"};
    adopt(feature.column, feature.missing, kUses[static_cast<std::size_t>(feature.type())]);
  }
  if (auto& text = inherited.text) adopt(text->column, text->missing, text->describe());
  if (auto& text = inherited.subwords) {
    for (auto& [name, missing] : text->columns) adopt(name, missing, text->describe());
  }
  if (const std::string& name = inherited.image.column; !name.empty()) {
    std::vector<std::string> missing;
    adopt(name, missing, "paths of images");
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

TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset) {
  const DataRequest& request = train.request;
  if (!request.inherited_preprocessing.empty()) return {inherit_columns(train, dataset)};
  if (request.pretrained) return {fit_subwords(train, dataset)};
  if (!train.roles.texts.empty()) return {fit_named_text(train, dataset)};

  const bool in_bags = takes_bags(request);
  FittedFeatures fitted = fit_features(train, in_bags, dataset);
  if (request.spec.text || fitted.features.empty()) {
    if (fitted.free_text.size() == 1) return {fit_text(train, fitted.free_text.front(), dataset)};
    if (request.spec.text || (!fitted.free_text.empty() && !in_bags)) {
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
  report_left_out(fitted, dataset);
  if (std::ranges::any_of(fitted.features, &Feature::bag)) fitted.profiled.clear();
  return {of_features(train, std::move(fitted.features)), std::move(fitted.profiled)};
}

std::vector<Feature> choose_further_inputs(const TrainingTable& train, Dataset& dataset) {
  FittedFeatures fitted = fit_features(train, /*in_bags=*/true, dataset);
  report_left_out(fitted, dataset);
  return std::move(fitted.features);
}

void learn_dialect(const TrainingTable& train, Dialect& usual) {
  const Dialect dialect = dialect_of(train.profile, train.request.spec);
  if (dialect.decimal) usual.decimal = dialect.decimal;
  if (dialect.date_order) usual.date_order = dialect.date_order;
  usual.encoding = dialect.encoding;
  usual.subheaders = train.table.subheaders();
  if (!dialect.exact_columns.empty()) usual.exact_columns = dialect.exact_columns;
  usual.signs.insert(dialect.signs.begin(), dialect.signs.end());
}

}  // namespace gpurun
