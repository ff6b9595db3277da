#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/graph/graph.h"
#include "trainer/graph/sliding_window.h"
#include "trainer/layers/network.h"

namespace gpurun {

/// One entry of `model.layers`, on its way into the graph.
struct Layer {
  graph::Graph& graph;
  std::vector<LayerRow>& rows;
  const LayerSpec& spec;
  std::string name;  ///< Its place in the weights file, such as "layers.2".

  /// Adds it, with its activation and its row in the plan's table.
  graph::Value add(const graph::Value& x) const;
  /// Another layer, named as a part of this one.
  [[nodiscard]] Layer inner(const LayerSpec& other, const std::string& part) const {
    return {graph, rows, other, name + "." + part};
  }

  /// A parameter of this layer, with one value for each channel of `x`.
  [[nodiscard]] graph::ParameterRef per_channel(
      const char* part, const graph::Value& x, Parameter::Init init,
      Parameter::Role role = Parameter::Role::trained) const;
  /// The weights, of `shape`, and the bias of a dense or convolutional layer, drawn as PyTorch
  /// does.
  [[nodiscard]] std::pair<graph::ParameterRef, graph::ParameterRef> weights_and_bias(
      const std::vector<std::int64_t>& shape) const;
  /// Its window, stride and padding over `x`. One that is larger than `x` is refused.
  [[nodiscard]] graph::SlidingWindow window_over(const Shape& x) const;

  /// Reports that it does not fit its input.
  [[noreturn]] void refuse(std::string cause, std::string remedy) const;
  [[noreturn]] void refuse_input(const char* takes, const graph::Value& x,
                                 std::string remedy) const;
  /// Refuses it if `what`, with these axes, would have more than `kMostTensorValues` values.
  void limit_size(const char* what, const std::vector<std::int64_t>& axes) const;
};

[[noreturn]] void refuse_layer(const LayerSpec& layer, std::string cause, std::string remedy);

}  // namespace gpurun
