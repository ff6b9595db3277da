#pragma once

#include "common/core/philox.h"
#include "trainer/program/step_params.h"

namespace gpurun {

GPURUN_HOST_DEVICE PhiloxWords dropout_counter(const StepParams& params, unsigned layer,
                                               unsigned row, unsigned group) {
  // The last word starts with Purpose::dropout, which keeps these apart from the host's streams.
  return {group, params.first_position + row, params.step, 4U | (layer << 8U)};
}

/// The random bits for elements `4 * group` to `4 * group + 3` of one row, in x, y, z, w. They
/// depend on the row's position in the global batch, and not on the worker that holds it.
GPURUN_HOST_DEVICE PhiloxWords dropout_bits(const StepParams& params, unsigned layer, unsigned row,
                                            unsigned group) {
  return philox(params.seed, dropout_counter(params, layer, row, group));
}

/// The group that packed token `place` of a row starts with, where each has `width` elements.
GPURUN_HOST_DEVICE unsigned first_group_of(unsigned place, unsigned width) {
  return place * ((width + 3) / 4);
}

/// What `attention_bits` can tell apart.
constexpr unsigned kMostDroppedLength = 1U << 17U;
constexpr unsigned kMostDroppedLayers = 1U << 14U;
constexpr unsigned kMostDroppedHeads = 1U << 10U;

/// The same for a query's probabilities of keys `4 * group` to `4 * group + 3`. Both are counted
/// from the start of their row, and no size of the program enters, so packing changes nothing.
GPURUN_HOST_DEVICE PhiloxWords attention_bits(const StepParams& params, unsigned layer,
                                              unsigned row, unsigned head, unsigned query,
                                              unsigned group) {
  return dropout_bits(params, head * kMostDroppedLayers + layer, row,
                      query * (kMostDroppedLength / 4) + group);
}

GPURUN_HOST_DEVICE bool dropout_keeps(unsigned bits, float rate) {
  return unit_interval(bits) >= rate;
}

}  // namespace gpurun
