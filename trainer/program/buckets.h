#pragma once

#include <cstdint>

namespace gpurun {

struct Program;

/// Large enough that a collective's latency is small beside its transfer.
inline constexpr std::int64_t kFirstBucketBytes = std::int64_t{1} << 20;

/// The least bytes of a step's all-reduces. Each is four times the one before, up to `most`.
struct BucketSizes {
  std::int64_t first = kFirstBucketBytes;
  std::int64_t most = kFirstBucketBytes;
};

/// NCCL reaches its links' speed only with tens of megabytes, and each sum is a kernel that takes
/// multiprocessors from the backward pass. A small first one still overlaps it in a small model.
inline constexpr BucketSizes kNcclBuckets{.most = std::int64_t{25} << 20};
/// Nothing hides the last bucket, and the ring between hosts loses nothing by small ones.
inline constexpr BucketSizes kRingBuckets{.first = std::int64_t{256} << 10,
                                          .most = std::int64_t{256} << 10};
/// A GPU that adds up through the host waits for each sum, so it makes only one.
inline constexpr BucketSizes kOneBucket{.first = std::int64_t{1} << 60,
                                        .most = std::int64_t{1} << 60};

/// Adds all-reduces of the floats from offset `begin` to `end`. A backward pass finishes them
/// from the end, so each bucket starts as soon as it is complete, and the program ends with all
/// of them done. Programs that differ only in their rows get the same collectives.
void reduce_in_buckets(Program& program, std::int64_t begin, std::int64_t end, BucketSizes sizes);

}  // namespace gpurun
