#pragma once

#include "trainer/layers/layer.h"

namespace gpurun {

/// GPT-2's body: learned positions, blocks whose norms come first, and a last norm. It is causal
/// for a language model's packed rows.
graph::Value add_transformer(const Layer& layer, graph::Value x);

/// What a language model's weights are drawn with.
inline constexpr float kLanguageDeviation = 0.02F;

}  // namespace gpurun
