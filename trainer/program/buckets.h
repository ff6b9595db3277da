#pragma once

#include <cstdint>

#include "trainer/program/program.h"

namespace gpurun {

/// Large enough that a collective's latency is small beside its transfer.
inline constexpr std::int64_t kBucketBytes = std::int64_t{1} << 20;

/// Adds all-reduces of the floats from offset `begin` to `end`. A backward pass finishes them
/// from the end, so each bucket starts as soon as it is complete, and the program ends with all
/// of them done. Programs that differ only in their rows get the same collectives.
void reduce_in_buckets(Program& program, std::int64_t begin, std::int64_t end,
                       std::int64_t bucket_bytes = kBucketBytes);

}  // namespace gpurun
