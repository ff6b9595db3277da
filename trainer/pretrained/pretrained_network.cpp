#include "trainer/pretrained/pretrained_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/text/escape.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/layers/columns.h"
#include "trainer/pretrained/families/family.h"
#include "trainer/pretrained/image_processor.h"
#include "trainer/pretrained/lora.h"
#include "trainer/pretrained/tokenizer_files.h"

namespace gpurun {
namespace {

/// A module's name stands for all of its tensors.
bool names_tensor(const std::string& pattern, const std::string& name, std::string_view base) {
  if (matches_wildcard(pattern, name) || matches_wildcard(pattern + ".*", name)) return true;
  return !base.empty() && name.starts_with(base) &&
         names_tensor(pattern, name.substr(base.size()), "");
}

void freeze_for_adapters(graph::Graph& graph, const ModelDescription& description,
                         const std::string& where) {
  std::vector<std::string> adapted;
  for (std::size_t i = 0; i < graph.parameters().size(); ++i) {
    Parameter& parameter = graph.parameter(i);
    const std::string& name = parameter.name;
    if (name.ends_with(kLoraUp)) adapted.push_back(name.substr(0, name.rfind(kLoraUp)));
    if (is_adapter(name) || is_of_head(name) || std::ranges::count(description.fresh, name) > 0)
      continue;
    if (parameter.trained()) parameter.role = Parameter::Role::frozen;
    // Only products and embeddings read a matrix.
    parameter.may_narrow = parameter.role == Parameter::Role::frozen && parameter.shape.size() == 2;
    parameter.in_base = !description.base.empty() && parameter.role != Parameter::Role::constant;
  }
  for (const std::string& target : description.lora.targets) {
    if (std::ranges::any_of(adapted,
                            [&](const std::string& name) { return is_named(name, target); }))
      continue;
    refuse_key(where,
               fmt::format("no linear layer of the model's blocks has a name that ends in {}",
                           excerpt(target)),
               "name them as the model's weights do, or leave `model.lora.targets` out");
  }
  if (adapted.empty() && description.lora.rank > 0)
    refuse_key(where, "LoRA adapts a transformer's blocks, and this model has none",
               "use `freeze` in its place");
}

void freeze_parameters(graph::Graph& graph, const ModelDescription& description,
                       const std::vector<std::string>& patterns, const std::string& where) {
  const std::string base = backbone_prefix(description);
  const std::vector<Parameter>& all = graph.parameters();
  for (const std::string& pattern : patterns) {
    bool found = false;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string& name = all[i].name;
      const bool named = pattern == kFreezeBackbone
                             ? !is_of_head(name) && name != "lm_head.weight" &&
                                   std::ranges::count(description.fresh, name) == 0
                             : names_tensor(pattern, name, base);
      found |= named;
      if (named && all[i].trained()) graph.parameter(i).role = Parameter::Role::frozen;
    }
    if (found) continue;
    refuse_key(where, fmt::format("the model has no tensor that {} names", excerpt(pattern)),
               fmt::format("use `backbone`, or a pattern for names such as {} and {}",
                           all.front().name, all[all.size() / 2].name));
  }
  if (!patterns.empty() && count_trained(all) == 0) {
    refuse_key(where, "`model.freeze` leaves nothing to train",
               "use `backbone` to train only the head");
  }
}

}  // namespace

PretrainedInput pretrained_input(const ModelDescription& description) {
  const Config config = description.read_config();
  const families::Family& family = families::family_of(config);
  PretrainedInput input{.name = description.source.substr(0, description.source.rfind('@'))};
  if (family.tokens != nullptr) {
    input.shape = family.tokens(config);
    input.tokenizer = description.tokenizer;
    if (family.causal) read_chat_settings(description, input);
    return input;
  }
  const ImageProcessor processor = read_image_processor(description);
  input.shape = processor.shape;
  input.framing = processor.framing;
  input.fixed_size = family.model_type == "vit";
  return input;
}

Network make_pretrained_network(const ModelDescription& description, const Shape& input,
                                const RecordFormat& format, const OutputSpec& outputs,
                                const std::vector<std::string>& freeze, const std::string& where,
                                float columns_rate_scale) {
  const Config config = description.read_config();
  const families::Family& family = families::family_of(config);
  const Shape most = pretrained_input(description).shape;
  if (input.kind != most.kind || input.channels != most.channels ||
      input.vocabulary != most.vocabulary || (most.packed && input.width > most.width)) {
    config.refuse("model_type",
                  fmt::format("the model takes {}, not {}", describe(most), describe(input)));
  }
  Network network{.input = input, .output = {.width = outputs.count}};
  graph::Graph graph;
  const ChannelScaling scaling =
      input.packed ? ChannelScaling{} : read_image_processor(description).scaling();
  families::Builder builder{config,
                            graph,
                            network.rows,
                            outputs.count,
                            input.packed && gives_token_types(description),
                            description.lora};
  family.build(builder, graph.input(input, format.first_field(), scaling));
  add_columns_beside(network, graph, format, outputs, columns_rate_scale);
  if (description.lora.rank > 0 || !description.base.empty())
    freeze_for_adapters(graph, description, where);
  freeze_parameters(graph, description, freeze, where);
  network.pretrained = description.source;
  network.adopt(std::move(graph));
  return network;
}

bool is_of_head(const std::string& name) {
  return name.starts_with("classifier.") || name.starts_with("pre_classifier.") ||
         name.starts_with("fc.") || name.starts_with(kColumnsPrefix);
}

std::string backbone_prefix(const ModelDescription& description) {
  return std::string(families::family_of(description.read_config()).base);
}

std::string classifier_class(const ModelDescription& description) {
  return std::string(families::family_of(description.read_config()).classifier);
}

double fine_tuning_rate(const ModelDescription& description, const Network& network) {
  double count = 1;
  for (const Parameter& parameter : network.parameters) {
    const std::string& name = parameter.name;
    const bool embeds =
        name.find("embed") != std::string::npos || name.starts_with("transformer.w");  // wte, wpe
    if (!embeds && !parameter.values && !name.starts_with(kColumnsPrefix))
      count += static_cast<double>(parameter.count());
  }
  return families::family_of(description.read_config()).rate_factor / std::sqrt(count);
}

}  // namespace gpurun
