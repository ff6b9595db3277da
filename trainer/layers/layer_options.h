#pragma once

#include <array>
#include <string_view>

#include "common/schema/type.h"
#include "common/spec/model_spec.h"

// The keys that layers have in a job file.
namespace gpurun {

/// In the order of `Activation`.
inline constexpr std::array<std::string_view, 7> kActivationNames = {
    "none", "relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid"};

struct LayerOptions {
  schema::Type<LayerSpec> none, dense, convolution, pool, norm, batch_norm, dropout, embedding,
      residual, transformer, ensemble;
};

[[nodiscard]] LayerOptions declare_layer_options();

}  // namespace gpurun
