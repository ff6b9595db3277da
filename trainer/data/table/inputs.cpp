#include "trainer/data/table/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/core/units.h"
#include "trainer/data/first_few.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/features.h"
#include "trainer/data/text/tokens.h"

namespace gpurun {
namespace {

std::string describe(const TextFeature& text) {
  return fmt::format("text, {} of a vocabulary of {}",
                     counted(text.length, text.unit == TextSpec::Unit::word ? "word" : "character"),
                     format_count(text.vocabulary));
}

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
  TextFeature text = fitter.settle(dataset);
  text.missing = missing.declared();
  train.leave_out_others({column}, "the text is the only input", dataset);
  dataset.columns[column].use = describe(text);
  return text_preprocessing(std::move(text), train.table.names(), train.request.rules);
}

Preprocessing inherit(const TrainingTable& train, Dataset& dataset) {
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
    const Role& role = train.roles.of[column];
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
    adopt(feature.column, feature.missing, kUses[static_cast<std::size_t>(feature.type)]);
  }
  if (auto& text = inherited.text) adopt(text->column, text->missing, describe(*text));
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

}  // namespace

TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset) {
  const DataRequest& request = train.request;
  if (!request.inherited_preprocessing.empty()) return {inherit(train, dataset)};
  if (train.roles.text) return {fit_text(train, *train.roles.text, dataset)};

  FittedFeatures fitted = fit_features(train.survey, train.holdout, request, dataset);
  if (request.spec.text || fitted.features.empty()) {
    if (fitted.free_text.size() == 1) return {fit_text(train, fitted.free_text.front(), dataset)};
    if (request.spec.text || !fitted.free_text.empty()) {
      refuse_key(
          request.places.of("data.text"),
          fmt::format("the table has {} of free text, so the input is not clear",
                      counted(std::ssize(fitted.free_text), "column")),
          fmt::format("name one of {} in `data.text.column`", excerpts(train.table.names())));
    }
    refuse_data(request.places.of("data.train"),
                fitted.left_out.empty() ? "no column is left as an input"
                                        : fmt::format("no column can be used as an input: {}",
                                                      first_few(fitted.left_out, kLongList)),
                "check `data.features` and `data.ignore`; `data.types` overrules a guess, and "
                "`data.text` reads a column as text");
  }
  if (!fitted.left_out.empty()) {
    dataset.notices.push_back({"columns_left_out",
                               "left out: " + first_few(fitted.left_out, kLongList),
                               "`data.types` overrules a guess, and `data.ignore` confirms it"});
  }
  Preprocessing preprocessing{.columns = train.table.names(),
                              .features = std::move(fitted.features),
                              .rules = request.rules};
  preprocessing.input.channels = preprocessing.format().width;
  return {std::move(preprocessing), std::move(fitted.surveyed)};
}

}  // namespace gpurun
