#include "trainer/pretrained/families/builder.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "common/core/units.h"
#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/adapted_linear.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/layer_norm.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/next_token.h"
#include "trainer/graph/ops/token_pool.h"
#include "trainer/pretrained/lora.h"

namespace gpurun::families {

ParameterRef Builder::declare(Parameter parameter) {
  double count = 1;
  for (const std::int64_t axis : parameter.shape) count *= static_cast<double>(axis);
  if (count < 1 || count > static_cast<double>(kMostTensorValues)) {
    config.refuse(
        "model_type",
        fmt::format("its sizes make {} a tensor of {}, which must have from 1 to {} values",
                    parameter.name, fmt::join(parameter.shape, " x "),
                    format_count(kMostTensorValues)));
  }
  return graph.declare(std::move(parameter));
}

ParameterRef Builder::normal(const std::string& name, std::vector<std::int64_t> shape,
                             std::int64_t padding_row) {
  const bool filters = shape.size() == 4;
  return declare({.name = name,
                  .shape = std::move(shape),
                  .init = Parameter::Init::normal,
                  .scale = static_cast<float>(config.number("initializer_range", 0.02)),
                  .padding_row = padding_row,
                  .channels_last = filters});
}

Value Builder::embed(const std::string& name, const Value& ids, std::int64_t size,
                     std::int64_t padding_id) {
  return graph.add(
      graph::Embedding{ids, normal(name + ".weight", {ids.shape.vocabulary, size}, padding_id)});
}

Value Builder::linear(const std::string& name, const Value& x, std::int64_t units, bool bias) {
  const ParameterRef weights = normal(name + ".weight", {units, x.shape.channels});
  return graph.add(
      graph::Linear{x, weights, bias ? declare({name + ".bias", {units}}) : ParameterRef{}});
}

Value Builder::block_linear(const std::string& name, const Value& x, std::int64_t units, bool bias,
                            bool transposed, float gain) {
  const std::int64_t features = x.shape.channels;
  const ParameterRef weights = normal(
      name + ".weight", transposed ? std::vector{features, units} : std::vector{units, features});
  graph.parameter(weights.index).scale *= gain;
  const graph::Linear base{x, weights, bias ? declare({name + ".bias", {units}}) : ParameterRef{},
                           transposed};
  const auto names_it = [&](const std::string& target) { return is_named(name, target); };
  if (lora.rank == 0 || (!lora.targets.empty() && std::ranges::none_of(lora.targets, names_it)))
    return graph.add(base);
  const float bound = 1 / std::sqrt(static_cast<float>(features));
  return graph.add(graph::AdaptedLinear{
      base, dropout(x, static_cast<float>(lora.dropout)),
      declare({name + kLoraDown, {lora.rank, features}, Parameter::Init::uniform, bound}),
      declare({name + kLoraUp, {units, lora.rank}}), lora_gain(lora)});
}

Value Builder::next_token(const Value& x, const ParameterRef& table, bool usually_tied) {
  const bool tied = config.flag("tie_word_embeddings", usually_tied);
  const Value y =
      graph::NextToken::add_to(graph, x, tied ? table : normal("lm_head.weight", table.shape));
  return describe("lm_head", tied ? "the next token, by the embeddings" : "the next token", y);
}

Value Builder::output(const std::string& name, const Value& x, Parameter::Init init) {
  const Value y = linear(name, x, outputs);
  for (std::size_t i = graph.parameters().size() - 2; i < graph.parameters().size(); ++i) {
    Parameter& parameter = graph.parameter(i);
    parameter.per_output = true;
    if (init != Parameter::Init::uniform) continue;
    parameter.init = init;
    parameter.scale = 1 / std::sqrt(static_cast<float>(x.shape.channels));
  }
  return describe(name.substr(0, name.find('.')),
                  fmt::format("head, {}", pluralize(outputs, "output")), y);
}

Value Builder::layer_norm(const std::string& name, const Value& x, double epsilon) {
  const ParameterRef scale = declare({name + ".weight", {x.shape.channels}, Parameter::Init::ones});
  const ParameterRef shift = declare({name + ".bias", {x.shape.channels}});
  return graph.add(graph::LayerNorm{x, scale, shift, static_cast<float>(epsilon)});
}

Value Builder::activate(const Value& x, Activation function) {
  return graph.add(graph::Activate{x, function});
}

Value Builder::dropout(const Value& x, float rate) {
  return rate > 0 ? graph.add(graph::Dropout{x, rate, graph.next_random_stream()}) : x;
}

Value Builder::add(const Value& a, const Value& b) { return graph.add(graph::Add{a, b}); }

Value Builder::first_token(const Value& x) { return graph.add(graph::TokenPool{x}); }

Activation Builder::activation(const char* key, const char* otherwise) const {
  using enum Activation;
  const std::map<std::string, Activation> known = {
      {"gelu", gelu},          {"gelu_python", gelu},
      {"gelu_new", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu},          {"leaky_relu", leaky_relu},
      {"silu", silu},          {"swish", silu},
      {"tanh", tanh},          {"sigmoid", sigmoid}};
  const auto found = known.find(config.text(key, otherwise));
  if (found == known.end()) config.refuse_unbuilt(key);
  return found->second;
}

Value Builder::describe(std::string name, std::string description, const Value& y) {
  const std::size_t first = std::exchange(described, graph.parameters().size());
  std::int64_t count = 0;
  for (const Parameter& parameter : std::span(graph.parameters()).subspan(first)) {
    if (parameter.trained()) count += parameter.count();
  }
  rows.push_back({std::move(name), 0, std::move(description), axes_of(y.shape), count});
  return y;
}

}  // namespace gpurun::families
