#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "trainer/program/tensor.h"

namespace gpurun {

/// How the optimiser treats some of the trained parameters.
struct ParameterGroup {
  float rate_scale = 1;  ///< Multiplies the learning rate.
  bool decays = true;    ///< Whether the optimiser's weight decay applies.
  /// In its place, this times a weight is added to the weight's gradient, under any optimiser.
  float l2_penalty = 0;

  bool operator==(const ParameterGroup&) const = default;
};

/// A tensor that belongs to the model, and so to its weights file.
struct Parameter {
  enum class Role {
    trained,
    state,     ///< The forward pass updates it, as batch norm does its running statistics.
    frozen,    ///< It has no gradient, no moments, and no place in a checkpoint.
    constant,  ///< It follows from the architecture, so it is in no file at all.
  };
  /// `quantiles` are those of the training rows, as the knots of bins.
  enum class Init { zeros, ones, uniform, normal, quantiles };

  std::string name;                 ///< "layers.2.weight"
  std::vector<std::int64_t> shape;  ///< As in PyTorch and in the weights file.
  Init init = Init::zeros;
  float scale = 1;  ///< Multiplies the ones, the draws from -1 to 1, or the normal draws.
  /// Of an embedding: the row that starts as zeros and gets no gradient; or -1.
  std::int64_t padding_row = -1;
  std::int64_t spare = 0;  ///< Zeros that follow it in memory, which an operation may take in.
  std::shared_ptr<const std::vector<float>> values;  ///< Of a constant.
  bool in_base = false;     ///< Under LoRA: the weights file leaves it to the pretrained model.
  bool may_narrow = false;  ///< It is frozen, and a run in bfloat16 keeps only that much of it.
  bool per_output = false;  ///< Its rows are the model's outputs.
  Role role = Role::trained;
  ParameterGroup group;
  /// The index of the state that follows it as a moving average, and stands in for it in all but
  /// training; or -1.
  int average = -1;
  /// A convolution's weights, which memory holds with axis 1, the input channels, last.
  bool channels_last = false;
  std::int64_t offset = 0;   ///< In floats, from the start of the flat buffer; see `lay_out`.
  DType dtype = DType::f32;  ///< Likewise.

  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] bool trained() const { return role == Role::trained; }
  /// Whether the weights file has it.
  [[nodiscard]] bool is_stored() const { return role != Role::constant && !in_base; }
  [[nodiscard]] bool changes() const { return trained() || role == Role::state; }
};

/// The number of values in those that are trained.
[[nodiscard]] std::int64_t count_trained(std::span<const Parameter> parameters);

/// The parts of the flat buffer that holds all parameters, in floats: the trained ones, then the
/// state, then those that never change. The gradients and moments are laid out like the first part.
struct FlatLayout {
  struct GroupRange {
    ParameterGroup group;
    std::int64_t offset = 0;
    std::int64_t floats = 0;
  };

  std::vector<GroupRange> groups;  ///< They fill the trained part.
  /// Under sharding, they fill it too. Each has whole parameters of one group, and can be cut into
  /// one aligned piece for each rank.
  std::vector<GroupRange> buckets;
  std::int64_t trained_floats = 0;
  bool averaged = false;  ///< The state starts with averages, laid out like the trained part.
  std::int64_t changing_floats = 0;  ///< The trained ones and the state.
  std::int64_t wide_floats = 0;      ///< All but those in bfloat16, which come last.
  std::int64_t total_floats = 0;
};

/// How a plan keeps the parameters.
struct LayoutOptions {
  std::int64_t shards = 1;
  bool bf16 = false;
};

/// Gives each parameter its offset and type.
FlatLayout lay_out(std::vector<Parameter>& parameters, const LayoutOptions& options = {});

/// The least values that lie together both in memory and in PyTorch's layout: a filter, or one.
[[nodiscard]] std::int64_t filter_floats(const Parameter& parameter);
// These reorder any multiple of that, in place.
void to_memory_layout(const Parameter& parameter, std::span<float> values);
void to_pytorch_layout(const Parameter& parameter, std::span<float> values);

}  // namespace gpurun
