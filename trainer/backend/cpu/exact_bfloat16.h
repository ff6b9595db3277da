#pragma once

#include <cstdint>
#include <span>

#include "trainer/backend/backend.h"

namespace gpurun {

/// Generating text waits for the weights to come from memory, and most published ones have no more
/// than bfloat16's bits. This halves those matrices in place whose values all survive that, and
/// gives them that type in the programs. The weights are the first `weight_bytes` of a CPU back
/// end's arena; nothing may change them afterwards, and no other program may read them.
void narrow_exact_weights(std::span<Program* const> programs, std::int64_t weight_bytes,
                          Backend& backend);

}  // namespace gpurun
