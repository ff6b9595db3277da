#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/graph/graph.h"
#include "trainer/layers/network.h"
#include "trainer/pretrained/config.h"

namespace gpurun::families {

using graph::ParameterRef;
using graph::Value;

/// Bounds the memory that a config.json alone can make gpurun take.
inline constexpr std::int64_t kMostBlocks = 256;

/// The layers that a family is written in. Each takes its module's name in the model's own library,
/// and its parameters start as they do there.
struct Builder {
  const Config& config;
  graph::Graph& graph;
  std::vector<LayerRow>& rows;
  std::int64_t outputs = 0;
  bool token_types = false;  ///< `gives_token_types`
  LoraSpec lora;
  std::size_t described = 0;  ///< How many of the parameters have been counted in `rows`.

  ParameterRef declare(Parameter parameter);
  /// One that is drawn with the config's `initializer_range`.
  ParameterRef normal(const std::string& name, std::vector<std::int64_t> shape,
                      std::int64_t padding_row = -1);

  Value embed(const std::string& name, const Value& ids, std::int64_t size,
              std::int64_t padding_id = -1);
  Value linear(const std::string& name, const Value& x, std::int64_t units, bool bias = true);
  /// One within a block, which LoRA may adapt. Its weights are drawn with `gain` times the usual.
  Value block_linear(const std::string& name, const Value& x, std::int64_t units, bool bias = true,
                     bool transposed = false, float gain = 1);
  /// The end of a language model, whose weights are `table` if the config ties them.
  Value next_token(const Value& x, const ParameterRef& table, bool usually_tied);
  /// The last layer, which has a unit for each of the data's outputs.
  Value output(const std::string& name, const Value& x,
               Parameter::Init init = Parameter::Init::normal);
  Value layer_norm(const std::string& name, const Value& x, double epsilon);
  Value activate(const Value& x, Activation function);
  Value dropout(const Value& x, float rate);
  Value add(const Value& a, const Value& b);
  Value first_token(const Value& x);

  /// The function that a key such as `hidden_act` names.
  [[nodiscard]] Activation activation(const char* key, const char* otherwise) const;
  /// Ends a line of the plan's table with `y`, and returns that.
  Value describe(std::string name, std::string description, const Value& y);
};

}  // namespace gpurun::families
