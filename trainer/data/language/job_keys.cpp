// Whether a job's keys make sense for a language model.
#include <fmt/core.h>

#include <array>

#include "trainer/data/prepare/prepare.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// That the model and the task agree.
void check_task(const DataRequest& request) {
  const DataSpec& spec = request.spec;
  const bool inherits = !request.inherited_preprocessing.empty();
  if (request.pretrained && !request.pretrained->causal) {
    refuse_key(
        request.places.of("data.task"),
        fmt::format("{} is no language model: it cannot continue a text", request.pretrained->name),
        "choose a GPT-2, Llama or Qwen2; or remove `data.task`, and set `data.target`");
  }
  if (inherits && !is_of_language_model(request.inherited_preprocessing)) {
    refuse_key(request.places.of("model.weights"), "these weights are not a language model's",
               "train without `model.weights`");
  }
  if (spec.task.value_or(Task::language_model) == Task::language_model && spec.target.empty())
    return;
  const char* key = spec.target.empty() ? "data.task" : "data.target";
  const std::string name = request.pretrained ? request.pretrained->name : "this";
  refuse_key(
      request.places.of(key),
      fmt::format("{} is a language model, which predicts the next token and not a target", name),
      fmt::format("remove `{}`; or, to predict a target, choose another model and task", key));
}

}  // namespace

void check_language_job(const DataRequest& request) {
  check_task(request);
  const DataSpec& spec = request.spec;
  const auto keys = std::to_array<std::pair<const char*, bool>>({
      {"data.features", !spec.features.empty()},
      {"data.ignore", !spec.ignore.empty()},
      {"data.types", !spec.types.empty()},
      {"data.missing", !spec.missing.empty() || !spec.missing_by_column.empty()},
      {"data.decimal", spec.decimal.has_value()},
      {"data.date_order", spec.date_order.has_value()},
      {"data.image", spec.image.has_value()},
      {"data.augment", spec.augment.any()},
  });
  for (const auto& [key, given] : keys) {
    if (!given) continue;
    refuse_key(request.places.of(key), fmt::format("`{}` has no effect on a language model", key),
               "remove it");
  }
  if (spec.validation.folds > 0) {
    refuse_key(request.places.of("data.validation.folds"),
               "folds predict a target for each row, and a language model has none",
               "hold out a fraction, or name a file in `data.validation`");
  }
  if (!spec.validation.column.empty()) {
    refuse_key(request.places.of("data.validation.column"),
               "a language model's validation rows are not chosen by a column",
               "hold out a fraction at random or `by: last`, or name a file in `data.validation`");
  }
  if (!spec.train.inputs.empty()) {
    refuse_key(request.places.of("data.train"),
               "a language model learns from texts, and the data is arrays",
               "name text files, JSON Lines or a table");
  }
  if (!spec.text) return;
  if (!spec.text->second_column.empty()) {
    refuse_key(request.places.of("data.text.column"), "a language model takes no pair of texts",
               "name one column; or remove it, and call the two `prompt` and `completion`");
  }
  if (request.pretrained) check_text_keys(request, *request.pretrained, *spec.text);
}

}  // namespace gpurun
