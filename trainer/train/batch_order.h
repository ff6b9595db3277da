#pragma once

#include <cstdint>
#include <span>

#include "common/core/records.h"

namespace gpurun {

/// Orders a batch of packed rows so that its halves have about as many tokens, and their halves,
/// and so on. No worker or micro-batch then gets only long rows, which the others would wait for.
/// The order depends on nothing but the set of rows: dropout goes by a row's place in the batch,
/// and must not depend on the workers.
void even_out_tokens(const Records& records, std::span<std::uint32_t> rows);

}  // namespace gpurun
