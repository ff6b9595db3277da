#pragma once

#include <span>
#include <string>

#include "trainer/model/network.h"
#include "trainer/onnx/writer.h"

namespace gpurun::onnx {

/// Adds all layers, the output's too, and returns their result. `input` has its channels first, as
/// ONNX and the weights file have them. `weights` is the network's flat buffer.
[[nodiscard]] std::string add_network(Writer& graph, const Network& network,
                                      std::span<const float> weights, const std::string& input);

}  // namespace gpurun::onnx
