#include "trainer/layers/layer_schema.h"

#include <algorithm>

#include "common/core/paths.h"
#include "common/schema/parse.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/spec/sections.h"
#include "trainer/layers/layer_table.h"

namespace gpurun {
namespace {

using namespace schema;
using Layers = std::vector<LayerSpec>;

TypeDoc layer_doc() {
  TypeDoc doc{.expects = "a layer: `name`, `name: value` or `name: {options}`",
              .remedy =
                  "give each layer a `- ` of its own, and indent its options further than "
                  "its name"};
  std::vector<std::string> bare;
  for (const LayerType& type : layer_table()) {
    const TypeDoc& options = type.options.doc;
    doc.keys.push_back({type.name, type.help, " ", options});
    if (std::ranges::count(options.keys, "", &KeyDoc::default_value) == 0) {
      bare.push_back(type.name);
    }
  }
  const TypeDoc map{.schema = R"("type": "object", "minProperties": 1, "maxProperties": 1, )" +
                              schema_of_keys(doc.keys)};
  doc.schema = doc_of_either(doc_of_words(bare), map).schema;
  return doc;
}

bool read_layer(const Node& node, LayerSpec& layer, Reader& reader) {
  if (node.is_map() ? node.items.size() != 1 : !node.is_text()) return false;
  const std::string& name = node.is_map() ? node.items.front().key : node.text;
  const auto type = std::ranges::find(layer_table(), lowercase(name), &LayerType::name);
  if (type != layer_table().end()) {
    layer = type->initial;
    layer.kind = type->name;
    layer.where = node.where;
    const Node no_options{.where = node.where};
    type->options.read_as(type->name, node.is_map() ? node.items.front() : no_options, layer,
                          reader);
  } else if (lowercase(name) == "softmax") {
    reader.report(
        node.where, "`softmax` is not a layer",
        "remove it: gpurun adds the output layer and turns its scores into probabilities");
  } else {
    static const TypeDoc doc = layer_doc();
    reader.report_unknown("layer", name, node.where, doc);
  }
  return true;
}

Node write_layer(const LayerSpec& layer) {
  const LayerType& type = type_of(layer);
  Node options = type.options.write(layer);
  if (options.items.empty()) return Node::string(type.name);
  Node map = Node::map();
  map.add(type.name, std::move(options));
  return map;
}

/// A folder that is there goes before a model of the hub that has its name.
Type<std::string> pretrained_source() {
  const auto read = [](const Node& node, std::string& source, Reader& reader) {
    std::filesystem::path folder;
    if (node.is_word("none")) return true;
    if (!node.is_text() || !path().read(node, folder, reader)) return false;
    const bool is_path = node.text.find_first_of("/.~$") == 0;
    source = is_path || is_folder(folder) ? folder.string() : node.text;
    return true;
  };
  const auto write = [](const std::string& source) { return path().write(source); };
  return {{.expects = "a folder or a name", .schema = R"("type": "string")"}, read, write};
}

Type<LoraSpec> lora() {
  using Names = std::vector<std::string>;
  return Section<LoraSpec>()
      .key("rank", &LoraSpec::rank, whole(1, 1024), "The adapters' inner size.")
      .required()
      .shorthand()
      .key("alpha", &LoraSpec::alpha, number({.least = 0, .most = 1e6, .without_least = true}),
           "Over `rank`, it scales them.")
      .by_default("twice `rank`")
      .key("dropout", &LoraSpec::dropout, number(kBelowOne), "Of their inputs.")
      .key("targets", &LoraSpec::targets,
           either(keyword<Names>("all"), one_or_more(label("a name")), &Names::empty),
           "The blocks' layers to adapt, as in `[q_proj, v_proj]`.")
      .check([](LoraSpec& spec, const Reader& reader) {
        if (!reader.given("alpha")) spec.alpha = 2 * static_cast<double>(spec.rank);
      })
      .type();
}

void check_model(const ModelSpec& model, Reader& reader) {
  const auto refuse = [&](const char* key, const char* cause, const char* remedy) {
    reader.report(reader.place(key), fmt::format("`model.{}` {}", key, cause), remedy);
  };
  if (model.pretrained.empty()) {
    if (model.lora) refuse("lora", "is for `model.pretrained`", "remove it");
    if (model.from_scratch) refuse("from_scratch", "is for `model.pretrained`", "remove it");
    if (!model.freeze.empty() && model.weights.empty())
      refuse("freeze", "is for `model.pretrained`", "remove it");
    return;
  }
  if (model.lora && !model.freeze.empty())
    refuse("freeze", "does not go with `lora`, which freezes all else", "remove it");
  if (model.layers)
    refuse("layers", "does not go with `pretrained`, which brings its own", "remove one of them");
  if (!model.weights.empty()) {
    refuse("weights", "does not go with `pretrained`",
           "to go on from a fine-tuned model, name it in `weights` alone");
  }
}

const Type<Experiment>& experiment_type() {
  static const auto type = Section<Experiment>()
                               .key("data", &Experiment::data, data_section(), "")
                               .key("model", &Experiment::model, model_section(), "")
                               .key("train", &Experiment::train, train_section(), "")
                               .check(leave_defaults_open)
                               .type();
  return type;
}

}  // namespace

const Type<Layers>& layer_list() {
  static const Type<Layers> type =
      list_of(Type<LayerSpec>{layer_doc(), read_layer, write_layer}, "a list of layers");
  return type;
}

Type<Layers> lazy_layer_list() {
  return {{.expects = "a list of layers",
           .schema = R"("$ref": "#/definitions/layers")",
           .remedy = "start each layer's line with `- `"},
          [](const Node& node, Layers& layers, Reader& reader) {
            return layer_list().read(node, layers, reader);
          },
          [](const Layers& layers) {
            return layers.empty() ? Node::list() : layer_list().write(layers);
          }};
}

Type<ModelSpec> model_section() {
  Type<Layers> layers = lazy_layer_list();
  layers.doc.keys = layer_doc().keys;
  layers.doc.heading = "Layers";
  using Names = std::vector<std::string>;
  const auto frozen = either(keyword<Names>("none"), one_or_more(label("a name")), &Names::empty);
  return Section<ModelSpec>()
      .key("layers", &ModelSpec::layers, word_or("auto", layers),
           "The layers before the output layer. `auto` takes those of `weights`, or a model that "
           "suits the data.")
      .key("weights", &ModelSpec::weights, word_or_path("none"),
           "A safetensors file to start from.")
      .key("pretrained", &ModelSpec::pretrained, unless_empty(pretrained_source()),
           "A model to fine-tune: a folder, or `owner/name[@revision]` on the Hugging Face Hub.")
      .by_default("none")
      .key("freeze", &ModelSpec::freeze, unless_empty(frozen),
           "What of a pretrained model is not trained: `backbone`, or its tensors' names, in which "
           "`*` matches any text.")
      .by_default("`none`")
      .key("lora", &ModelSpec::lora, unless_empty(word_or("none", lora())),
           "Train small adapters and a new head, in place of the pretrained weights.")
      .by_default("`none`")
      .key("from_scratch", &ModelSpec::from_scratch, unless_empty(boolean()),
           "Take the architecture of `pretrained`, with random weights.")
      .by_default("`false`")
      .check(check_model)
      .type("`model`");
}

std::string write_layers(const Layers& layers) { return to_json(layer_list().write(layers)); }

Layers read_layers(std::string_view text, const std::string& where) {
  Reader reader;
  Layers layers;
  layer_list().read_as("layers", parse(text, {.name = where, .numbered = false}), layers, reader);
  reader.finish();
  return layers;
}

std::string write_experiment(const Experiment& experiment) {
  return to_json(experiment_type().write(experiment));
}

Experiment read_experiment(std::string_view text, const std::string& where) {
  Reader reader;
  Experiment experiment;
  experiment_type().read_as("", parse(text, {.name = where}), experiment, reader);
  reader.finish();
  experiment.places = {.file = where, .by_key = reader.places()};
  return experiment;
}

}  // namespace gpurun
