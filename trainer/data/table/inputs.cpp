#include "trainer/data/table/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "trainer/core/units.h"
#include "trainer/data/first_few.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/features.h"
#include "trainer/data/text/tokens.h"

namespace gpurun {
namespace {

void describe_roles(const TrainingTable& train, Dataset& dataset) {
  const TargetInfo& target = train.targets.info();
  const std::string target_use =
      target.task == Task::regression
          ? "target, number"
          : fmt::format("target, {} class{}", format_count(target.outputs()),
                        target.outputs() == 1 ? "" : "es");
  for (std::size_t i = 0; i < train.roles.of.size(); ++i) {
    const Role& role = train.roles.of[i];
    dataset.columns.push_back(
        {train.table.names()[i], role.target ? target_use : "left out: " + role.left_out});
  }
}

/// Leaves out the job's inputs that `used` does not mark.
void leave_out_others(const TrainingTable& train, const std::vector<bool>& used,
                      std::string_view reason, Dataset& dataset) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i] || !train.roles.of[i].input) continue;
    dataset.columns[i].use = fmt::format("left out: {}", reason);
    names.push_back(train.table.names()[i]);
  }
  if (names.empty()) return;
  dataset.notices.push_back(
      {"columns_left_out", fmt::format("left out, since {}: {}", reason, excerpts(names)), ""});
}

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
  TextFitter fitter(spec);
  TableRows row(train.table);
  for (std::size_t index = 0; index < train.holdout.held.size() && row.next();) {
    if (train.targets.is_missing(row) || train.holdout.held[index++]) continue;
    fitter.add(missing.has(row[column]) ? "" : row[column]);
  }
  TextFeature text = fitter.fitted();
  text.missing = missing.declared();
  if (fitter.longer_than(0) == 0) {
    refuse_data(
        train.request.places.of("data.text.column"),
        fmt::format("the text column {} is empty in all training rows", excerpt(spec.column)),
        "name another column");
  }
  if (const std::int64_t cut = fitter.longer_than(text.length); cut > 0) {
    dataset.notices.push_back(
        {"texts_cut",
         fmt::format("{} cut to the length of {}", counted(cut, "training text"), text.length),
         "raise `data.text.length`"});
  }
  std::vector<bool> used(train.roles.of.size());
  used[column] = true;
  leave_out_others(train, used, "the text is the only input", dataset);
  dataset.columns[column].use = describe(text);
  spec.length = text.length;
  spec.vocabulary = text.vocabulary;
  dataset.resolved.text = spec;
  return {.input = {.kind = InputKind::tokens, .width = text.length, .vocabulary = text.vocabulary},
          .encoding = token_encoding(text.vocabulary),
          .columns = train.table.names(),
          .text = std::move(text)};
}

Preprocessing inherit(const TrainingTable& train, Dataset& dataset) {
  const std::string where = train.request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(train.request.inherited_preprocessing, where);
  if (!inherited.of_table()) {
    refuse_key(where, "these weights were trained on arrays, and the data is a table",
               "give the data as {inputs, targets}");
  }
  std::vector<bool> used(train.roles.of.size());
  const auto adopt = [&](const std::string& name, std::vector<std::string>& missing,
                         const std::string& use) {
    const std::size_t column = train.table.column(name, where);
    const Role& role = train.roles.of[column];
    if (!role.input) {
      refuse_key(where,
                 fmt::format("these weights need the input {}, which the job does not offer: {}",
                             excerpt(name), role.target ? "it is the target" : role.left_out),
                 "let the column be an input, or train without `model.weights`");
    }
    for (const std::string& value : role.missing.declared()) {
      if (std::ranges::find(missing, value) == missing.end()) missing.push_back(value);
    }
    used[column] = true;
    dataset.columns[column].use = use + ", as in the starting weights";
  };
  for (Feature& feature : inherited.features) {
    constexpr std::array kUses = {"number", "category", "date"};
    adopt(feature.column, feature.missing, kUses[static_cast<std::size_t>(feature.type)]);
  }
  if (auto& text = inherited.text) adopt(text->column, text->missing, describe(*text));
  leave_out_others(train, used, "the starting weights have no such input", dataset);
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

std::vector<std::size_t> inputs_to_survey(const Roles& roles, const DataRequest& request) {
  std::vector<std::size_t> columns;
  if (roles.text || !request.inherited_preprocessing.empty()) return columns;
  for (std::size_t i = 0; i < roles.of.size(); ++i) {
    if (roles.of[i].input) columns.push_back(i);
  }
  return columns;
}

TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset) {
  const DataRequest& request = train.request;
  describe_roles(train, dataset);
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
                              .features = std::move(fitted.features)};
  preprocessing.input.channels = preprocessing.format().width;
  return {std::move(preprocessing), std::move(fitted.surveyed)};
}

}  // namespace gpurun
