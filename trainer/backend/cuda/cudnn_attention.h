#pragma once

#include <cstddef>

#include "trainer/backend/cuda/cudnn_graph.h"
#include "trainer/program/padded_attention.h"

namespace gpurun::cuda {

/// One pass of attention, whose parts lie in `workspace`.
void add_attention(DnnGraph& graph, const PaddedAttention& attention, std::byte* workspace);

}  // namespace gpurun::cuda
