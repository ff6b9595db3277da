#include "trainer/state/model_metadata.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/core/error.h"
#include "common/core/json.h"
#include "trainer/data/dictionary.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {

NLOHMANN_JSON_SERIALIZE_ENUM(ShapeKind, {{ShapeKind::vector, "vector"},
                                         {ShapeKind::tokens, "tokens"},
                                         {ShapeKind::sequence, "sequence"},
                                         {ShapeKind::image, "image"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Task, {{Task::classification, "classification"},
                                    {Task::regression, "regression"},
                                    {Task::multilabel, "multilabel"},
                                    {Task::language_model, "language_model"}})
NLOHMANN_JSON_SERIALIZE_ENUM(LossKind, {{LossKind::cross_entropy, "cross_entropy"},
                                        {LossKind::mse, "mse"},
                                        {LossKind::mae, "mae"},
                                        {LossKind::huber, "huber"},
                                        {LossKind::binary_cross_entropy, "binary_cross_entropy"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scoring, loss, class_weights, label_smoothing, rows_at_once,
                                   tf32, missing, delimiter, renamed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape, kind, height, width, channels, vocabulary)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TargetInfo, task, names, classes, mean, scale)

namespace {

constexpr const char* kFormatKey = "gpurun_format";
constexpr const char* kFormat = "1";
/// A fine-tuned model, which has `pretrained` in place of `layers`; or a language model.
constexpr const char* kPretrainedFormat = "2";
/// A model of several labels, of either kind. Its `target` has a `separator`.
constexpr const char* kLabelsFormat = "3";
/// Present only if that is the first of two classes.
constexpr const char* kPositiveKey = "positive_class";

std::string text_of(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

[[noreturn]] void refuse_damaged(const SafetensorsFile& file) {
  throw Error({.fault = Fault::invalid_data,
               .where = file.where(),
               .cause = "its description of the model is damaged",
               .remedy = "copy the file again from its run folder"});
}

nlohmann::json parse_part(const SafetensorsFile& file, const char* key) {
  const std::string& text = file.metadata().at(key);
  if (!json_is_bounded(text, kMostCardValues)) refuse_damaged(file);
  auto part = nlohmann::json::parse(text);
  for (const nlohmann::json& value : part) {
    // The library would cast it to a whole number unchecked.
    if (value.is_number_float() && std::abs(value.get<double>()) > 1e18) refuse_damaged(file);
  }
  return part;
}

bool is_sound(const TargetInfo& target) {
  if (target.task == Task::language_model) return target.outputs() == 0 && target.scale.empty();
  if (target.outputs() == 0 || target.mean.size() != target.scale.size()) return false;
  if (target.task == Task::multilabel) {
    return Dictionary(target.classes).size() == target.outputs() && target.mean.empty() &&
           (target.separator.empty() ? target.names == target.classes
                                     : target.names.size() == 1 && target.separator.size() == 1);
  }
  if (target.task == Task::classification) {
    return target.names.size() <= 1 && Dictionary(target.classes).size() == target.outputs();
  }
  return std::ranges::all_of(target.scale, [](double scale) { return scale > 0; });
}

bool fits(const Scoring& scoring, const TargetInfo& target) {
  return scoring.rows_at_once > 0 && scoring.delimiter.size() <= 1 &&
         (scoring.class_weights.empty() || scoring.class_weights.size() == target.classes.size()) &&
         (scoring.missing.empty() || scoring.missing.size() == target.names.size());
}

}  // namespace

Metadata write_model_metadata(const ModelMetadata& card) {
  std::vector<LayerSpec> layers = card.hidden;
  if (card.target.task != Task::language_model) layers.push_back(card.output);
  Metadata metadata = {
      {kFormatKey, card.pretrained.empty() && !card.input.packed ? kFormat : kPretrainedFormat},
      {"input", text_of(card.input)},
      {"preprocessing", card.preprocessing},
      {"scoring", text_of(card.scoring)},
      {"target", text_of(card.target)}};
  if (card.target.task == Task::multilabel) {
    nlohmann::json target = card.target;
    target["separator"] = card.target.separator;
    metadata["target"] = text_of(target);
    metadata[kFormatKey] = kLabelsFormat;
  }
  if (card.target.positive == 0) metadata[kPositiveKey] = card.target.classes.front();
  if (card.pretrained.empty()) {
    metadata["layers"] = write_layers(layers);
  } else {
    metadata["pretrained"] = card.pretrained;
  }
  return metadata;
}

std::optional<ModelMetadata> read_model_metadata(const SafetensorsFile& file) {
  const Metadata& metadata = file.metadata();
  if (!metadata.contains(kFormatKey)) return std::nullopt;
  const bool of_labels = metadata.at(kFormatKey) == kLabelsFormat;
  const bool second = metadata.at(kFormatKey) == kPretrainedFormat ||
                      (of_labels && metadata.contains("pretrained"));
  const bool pretrained = second && metadata.contains("pretrained");
  if (metadata.at(kFormatKey) != kFormat && !second && !of_labels) {
    throw Error({.fault = Fault::invalid_data,
                 .where = file.where(),
                 .cause = fmt::format("it has format {}, and this gpurun reads up to format {}",
                                      metadata.at(kFormatKey), kLabelsFormat),
                 .remedy = "use the newer gpurun that wrote it"});
  }
  for (const char* key :
       {pretrained ? "pretrained" : "layers", "input", "preprocessing", "scoring", "target"}) {
    if (!metadata.contains(key)) refuse_damaged(file);
  }
  ModelMetadata card{.preprocessing = metadata.at("preprocessing")};
  if (!pretrained) card.hidden = read_layers(metadata.at("layers"), file.where());
  try {
    card.input = parse_part(file, "input").get<Shape>();
    card.target = parse_part(file, "target").get<TargetInfo>();
    if (of_labels) card.target.separator = parse_part(file, "target").at("separator");
    card.scoring = parse_part(file, "scoring").get<Scoring>();
  } catch (const nlohmann::json::exception&) {
    refuse_damaged(file);
  }
  if (metadata.contains(kPositiveKey)) card.target.positive = 0;
  card.input.packed = second && card.input.kind == ShapeKind::tokens;
  if (pretrained) {
    card.pretrained = metadata.at("pretrained");
    card.output.width = card.target.outputs();
  } else if (card.target.task != Task::language_model) {
    if (card.hidden.empty()) refuse_damaged(file);
    card.output = card.hidden.back();
    card.hidden.pop_back();
  }
  if (card.output.kind != "dense" || card.output.width != card.target.outputs() ||
      of_labels != (card.target.task == Task::multilabel) || !is_sound(card.target) ||
      !fits(card.scoring, card.target)) {
    refuse_damaged(file);
  }
  return card;
}

}  // namespace gpurun
