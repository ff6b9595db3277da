#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/schema/parse.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/spec/sections.h"

namespace gpurun {
namespace {

using namespace schema;
using L = LayerSpec;
using Layers = std::vector<LayerSpec>;

// With these bounds, the bytes of any one layer's weights fit an int64 many times over.
constexpr std::int64_t kMostUnits = 1'000'000;
constexpr std::int64_t kMostChannels = 65'536;
constexpr std::int64_t kMostKernel = 1024;
constexpr std::int64_t kMostStride = 65'536;
constexpr int kMostNesting = 8;

/// In the order of `Activation`.
constexpr std::array<std::string_view, 7> kActivations = {"none", "relu", "leaky_relu", "gelu",
                                                          "silu", "tanh", "sigmoid"};

/// One name that a layer can have.
struct LayerForm {
  std::string name;
  LayerSpec initial;
  std::string help;
  Type<LayerSpec> options;
};

Type<L> activation() {
  std::vector<std::pair<std::string, Activation>> choices;
  choices.reserve(kActivations.size() + 1);
  for (std::size_t i = 0; i < kActivations.size(); ++i) {
    choices.emplace_back(kActivations[i], static_cast<Activation>(i));
  }
  choices.emplace_back("linear", Activation::none);
  Type<L> type = member(&L::activation, choice(choices));
  type.read = [read = type.read](const Node& node, L& layer, Reader& reader) {
    return (node.is_null() && node.is_text()) || read(node, layer, reader);
  };
  return type;
}

Type<PaddingSpec> padding() {
  return either(choice<PaddingSpec>({{"valid", {}}, {"same", {.same = true}}}),
                member(&PaddingSpec::cells, whole(0, kMostKernel)),
                [](const PaddingSpec& value) { return value.same || value.cells == 0; });
}

/// `layer_list`, looked up only when it is used: a residual layer is part of that list.
Type<Layers> nested_layers() {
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

int nesting(const LayerSpec& layer) {
  int deepest = 0;
  for (const LayerSpec& inner : layer.layers) deepest = std::max(deepest, 1 + nesting(inner));
  return deepest;
}

void check_residual(const LayerSpec& layer, Reader& reader) {
  if (layer.layers.empty()) {
    reader.report(layer.where, "this `residual` has no layers", "add some, or remove it");
  } else if (nesting(layer) > kMostNesting) {
    reader.report(layer.where, fmt::format("`residual` is nested more than {} deep", kMostNesting),
                  "put the blocks one after another");
  }
}

std::vector<LayerForm> declare_layers() {
  const std::string then = "Applied to the result.";
  const std::string bias = "Add a learned offset.";
  const auto softmax = member(&L::softmax, choice<bool>({{"softmax", true}}));
  const auto dense = Section<L>()
                         .key("units", &L::width, whole(1, kMostUnits), "The number of outputs.")
                         .required()
                         .shorthand()
                         .key("activation", either(activation(), softmax, std::not_fn(&L::softmax)),
                              then + " `softmax` is for the output layer.")
                         .key("bias", &L::bias, boolean(), bias)
                         .type();
  const auto convolution =
      Section<L>()
          .key("filters", &L::width, whole(1, kMostChannels), "The number of output channels.")
          .required()
          .shorthand()
          .key("kernel", &L::window, whole(1, kMostKernel), "The side of the window, such as 3.")
          .required()
          .key("stride", &L::stride, whole(1, kMostStride), "The step between windows.")
          .key("padding", &L::padding, padding(),
               "Zeros on each side. `same` makes the output's length the input's over `stride`, "
               "rounded up.")
          .key("activation", activation(), then)
          .key("bias", &L::bias, boolean(), bias)
          .type();
  const auto pool =
      Section<L>()
          .key("size", &L::window, whole(1, kMostStride), "The side of the window, such as 2.")
          .required()
          .shorthand()
          .key("stride", &L::stride, whole(1, kMostStride), "The step between windows.")
          .by_default("its `size`")
          .check([](L& layer, const Reader& reader) {
            if (!reader.given("stride")) layer.stride = layer.window;
          })
          .type();
  const auto layer_norm = Section<L>().key("activation", activation(), then).shorthand();
  const auto batch_norm =
      Section<L>(layer_norm)
          .key("sync", &L::sync, boolean(), "Use the rows of all workers, not each worker's own.")
          .type();
  const auto dropout =
      Section<L>()
          .key("rate", &L::rate, number(kBelowOne), "The share of values that become zero.")
          .by_default("`0.5`")
          .shorthand()
          .type();
  const auto embedding =
      Section<L>()
          .key("size", &L::width, whole(1, kMostChannels), "The numbers per token.")
          .required()
          .shorthand()
          .type();
  const auto residual = Section<L>()
                            .key("layers", &L::layers, nested_layers(), "The layers of the block.")
                            .required()
                            .shorthand()
                            .key("activation", activation(), "Applied to the sum.")
                            .check(check_residual)
                            .type();
  const auto plain = Section<L>().type();

  using K = LayerKind;
  std::vector<LayerForm> forms = {
      {"dense", {K::dense}, "Connects every input to every output, at each position.", dense},
      {"conv1d", {K::conv1d}, "A convolution along a sequence.", convolution},
      {"conv2d", {K::conv2d}, "A convolution over an image.", convolution},
      {"max_pool", {K::max_pool}, "The largest value in each window.", pool},
      {"avg_pool", {K::avg_pool}, "The mean of each window.", pool},
      {"global_max_pool", {K::global_max_pool}, "The largest value of each channel.", plain},
      {"global_avg_pool", {K::global_avg_pool}, "The mean of each channel.", plain},
      {"flatten", {K::flatten}, "Makes an image or a sequence one vector.", plain},
      {"batch_norm", {K::batch_norm}, "Normalises each channel over the batch.", batch_norm},
      {"layer_norm", {K::layer_norm}, "Normalises each position's channels.", layer_norm.type()},
      {"dropout", {.kind = K::dropout, .rate = 0.5}, "Drops values in training.", dropout},
      {"embedding", {K::embedding}, "Gives each token a learned vector.", embedding},
      {"residual", {K::residual}, "Adds the input of a block to its output.", residual},
  };
  for (std::size_t i = 1; i < kActivations.size(); ++i) {
    forms.push_back({std::string(kActivations[i]),
                     {.kind = K::activation, .activation = static_cast<Activation>(i)},
                     "The activation as a layer of its own.",
                     plain});
  }
  return forms;
}

const std::vector<LayerForm>& layer_forms() {
  static const std::vector<LayerForm> forms = declare_layers();
  return forms;
}

const LayerForm& form_of(const LayerSpec& layer) {
  const auto form = std::ranges::find_if(layer_forms(), [&](const LayerForm& one) {
    return one.initial.kind == layer.kind &&
           (layer.kind != LayerKind::activation || one.initial.activation == layer.activation);
  });
  ensure(form != layer_forms().end(), "every layer has a name");
  return *form;
}

Manual layer_manual() {
  Manual manual{.expects = "a layer: `name`, `name: value` or `name: {options}`",
                .remedy =
                    "give each layer a `- ` of its own, and indent its options further than "
                    "its name"};
  std::vector<std::string> bare;
  for (const LayerForm& form : layer_forms()) {
    const Manual& options = form.options.manual;
    manual.keys.push_back({form.name, form.help, " ", options});
    if (std::ranges::count(options.keys, "", &KeyManual::default_value) == 0) {
      bare.push_back(form.name);
    }
  }
  const Manual map{.schema = R"("type": "object", "minProperties": 1, "maxProperties": 1, )" +
                             schema_of_keys(manual.keys)};
  manual.schema = manual_of_either(manual_of_words(bare), map).schema;
  return manual;
}

bool read_layer(const Node& node, LayerSpec& layer, Reader& reader) {
  if (node.is_map() ? node.items.size() != 1 : !node.is_text()) return false;
  const std::string& name = node.is_map() ? node.items.front().key : node.text;
  const auto form = std::ranges::find(layer_forms(), lowercase(name), &LayerForm::name);
  if (form != layer_forms().end()) {
    layer = form->initial;
    layer.where = node.where;
    const Node no_options{.where = node.where};
    form->options.read_as(form->name, node.is_map() ? node.items.front() : no_options, layer,
                          reader);
  } else if (lowercase(name) == "softmax") {
    reader.report(
        node.where, "`softmax` is not a layer",
        "remove it: gpurun adds the output layer and turns its scores into probabilities");
  } else {
    static const Manual manual = layer_manual();
    reader.report_unknown("layer", name, node.where, manual);
  }
  return true;
}

Node write_layer(const LayerSpec& layer) {
  const LayerForm& form = form_of(layer);
  Node options = form.options.write(layer);
  if (options.items.empty()) return Node::string(form.name);
  Node map = Node::map();
  map.add(form.name, std::move(options));
  return map;
}

}  // namespace

const Type<Layers>& layer_list() {
  static const Type<Layers> type =
      list_of(Type<L>{layer_manual(), read_layer, write_layer}, "a list of layers");
  return type;
}

Type<ModelSpec> model_section() {
  Type<Layers> layers = nested_layers();
  layers.manual.keys = layer_manual().keys;
  layers.manual.heading = "Layers";
  return Section<ModelSpec>()
      .key("layers", &ModelSpec::layers, word_or("auto", layers),
           "The layers before the output layer. `auto` takes those of `weights`, or a model that "
           "suits the data.")
      .key("weights", &ModelSpec::weights, word_or_path("none"),
           "A safetensors file to start from.")
      .type("`model`");
}

std::string_view name_of(const LayerSpec& layer) { return form_of(layer).name; }

std::string_view name_of(Activation activation) {
  return kActivations.at(static_cast<std::size_t>(activation));
}

std::string write_layers(const Layers& layers) { return to_json(layer_list().write(layers)); }

Layers read_layers(std::string_view text, const std::string& where) {
  Reader reader;
  Layers layers;
  layer_list().read_as("layers", parse(text, {.name = where, .numbered = false}), layers, reader);
  reader.finish();
  return layers;
}

}  // namespace gpurun
