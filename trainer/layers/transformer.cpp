#include "trainer/layers/transformer.h"

#include <fmt/core.h>

#include <cmath>

#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/add_positions.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/layer_norm.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/token_part.h"
#include "trainer/graph/ops/view.h"

namespace gpurun {

graph::Value add_transformer(const Layer& layer, graph::Value x) {
  using graph::Value;
  using enum Parameter::Init;
  const LayerSpec& spec = layer.spec;
  graph::Graph& graph = layer.graph;
  const bool of_language = x.shape.packed;
  if (!of_language && x.shape.kind != ShapeKind::sequence) {
    layer.refuse_input("a sequence", x, "put it after an `embedding`");
  }
  if (!of_language) x = graph.add(graph::View{x});
  if (spec.width % spec.heads != 0) {
    layer.refuse(
        fmt::format("a size of {} cannot be divided among {} heads", spec.width, spec.heads),
        "make the size a multiple of the heads");
  }
  const auto drawn = [&](const std::string& name, const std::vector<std::int64_t>& shape,
                         float deviation) {
    layer.limit_size("weights", shape);
    return graph.declare({layer.name + "." + name + ".weight", shape, normal, deviation});
  };
  const auto linear = [&](const std::string& name, const Value& y, std::int64_t units,
                          float deviation = kLanguageDeviation) {
    return graph.add(graph::Linear{y, drawn(name, {units, y.shape.channels}, deviation),
                                   graph.declare({layer.name + "." + name + ".bias", {units}})});
  };
  const auto norm = [&](const std::string& name, const Value& y) {
    return graph.add(graph::LayerNorm{y, layer.per_channel((name + ".weight").c_str(), y, ones),
                                      layer.per_channel((name + ".bias").c_str(), y, zeros)});
  };
  const auto rate = static_cast<float>(spec.rate);
  const auto drop = [&](const Value& y) {
    return rate > 0 ? graph.add(graph::Dropout{y, rate, graph.next_random_stream()}) : y;
  };

  if (x.shape.channels != spec.width)
    x = linear("input", x, spec.width, 1 / std::sqrt(static_cast<float>(x.shape.channels)));
  const graph::ParameterRef positions =
      drawn("positions", {x.shape.width, spec.width}, kLanguageDeviation);
  if (of_language) {
    const Value places =
        graph.add(graph::TokenPart{.ids = {0, graph.node(0).shape}, .vocabulary = x.shape.width});
    x = drop(graph.add(graph::Add{x, graph.add(graph::Embedding{places, positions})}));
  } else {
    x = drop(graph.add(graph::AddPositions{x, positions}));
  }
  // What the blocks add up to should not grow with their number.
  const float small = kLanguageDeviation / std::sqrt(2 * static_cast<float>(spec.blocks));
  for (std::int64_t i = 0; i < spec.blocks; ++i) {
    const std::string block = fmt::format("blocks.{}.", i);
    Value y = linear(block + "attention", norm(block + "norm1", x), 3 * spec.width);
    y = graph.add(graph::Attention{y, y, y, spec.heads, rate, graph.next_random_stream(),
                                   /*causal=*/of_language});
    x = graph.add(graph::Add{drop(linear(block + "projection", y, spec.width, small)), x});
    y = graph.add(graph::Activate{linear(block + "up", norm(block + "norm2", x), 4 * spec.width),
                                  Activation::gelu});
    x = graph.add(graph::Add{drop(linear(block + "down", y, spec.width, small)), x});
  }
  x = norm("norm", x);
  return of_language ? x : graph.add(graph::View{x});
}

}  // namespace gpurun
