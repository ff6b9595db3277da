#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/model/blueprint.h"

// `weights` is always a network's flat buffer, of `Network::total_floats`.
namespace gpurun {

/// Drawn from the seed, then overwritten by what `model.weights` has.
[[nodiscard]] std::vector<float> initial_weights(const Blueprint& blueprint);

/// Puts values in PyTorch's layout into the parameter's place.
void store_parameter(const Parameter& parameter, std::span<const float> values,
                     std::span<float> weights);
/// The parameter's values in PyTorch's layout.
[[nodiscard]] std::vector<float> fetch_parameter(const Parameter& parameter,
                                                 std::span<const float> weights);

/// The content of `model.safetensors`. It depends on nothing but the experiment, the weights, and
/// how many rows were scored at once.
[[nodiscard]] std::string write_weights_file(const Blueprint& blueprint,
                                             std::span<const float> weights,
                                             std::int64_t rows_at_once);

}  // namespace gpurun
