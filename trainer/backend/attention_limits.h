#pragma once

#include "common/core/error.h"
#include "trainer/backend/dropout_mask.h"
#include "trainer/program/operations.h"

namespace gpurun {

/// Ensures what every back end relies on.
inline void check_limits(const op::Attention& a) {
  ensure(a.key_heads > 0 && a.heads % a.key_heads == 0, "key heads serve equally many heads");
  ensure(a.dropout == 0 || (a.longest <= kMostDroppedLength && a.layer < kMostDroppedLayers &&
                            a.heads <= kMostDroppedHeads),
         "each of attention's probabilities has random bits of its own");
}

}  // namespace gpurun
