#pragma once

#include "common/core/host_device.h"

namespace gpurun {

/// The row that holds `token`, by `offsets` [rows + 1]. The padding counts to the last.
GPURUN_HOST_DEVICE unsigned row_of_token(const unsigned* offsets, unsigned rows, unsigned token) {
  unsigned row = 0;
  for (unsigned end = rows; end - row > 1;) {
    const unsigned middle = (row + end) / 2;
    if (offsets[middle] <= token) {
      row = middle;
    } else {
      end = middle;
    }
  }
  return row;
}

/// A token's index where the `shared` first tokens of all rows are kept only once. `place` is its
/// index in its row.
GPURUN_HOST_DEVICE unsigned slot_of(unsigned token, unsigned row, unsigned place, unsigned shared) {
  return place < shared ? place : token - row * shared;
}

}  // namespace gpurun
