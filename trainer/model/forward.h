#pragma once

#include "trainer/model/builder.h"
#include "trainer/model/network.h"

namespace gpurun {

/// The two ends of a forward pass.
struct Forward {
  Value outputs;
  TensorId targets;  ///< In a training pass.
};

/// Adds the loading of a batch and all of the network's layers.
Forward add_forward(Builder& builder, const Network& network,
                    const Augmentation& augmentation = {});

}  // namespace gpurun
