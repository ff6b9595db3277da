#include "trainer/program/sharding.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>
#include "trainer/program/operands.h"

namespace gpurun {
namespace {

/// Beside the next bucket, one with more than this share of all gradients would undo the saving.
constexpr std::int64_t kLargeShareOneIn = 16;

/// `buckets.size()` for a tensor that is in none.
std::size_t bucket_with(const Tensor& tensor, std::span<const ShardedBucket> buckets) {
  const auto found = std::ranges::partition_point(buckets, [&](const ShardedBucket& one) {
    return one.whole.offset + one.whole.bytes() <= tensor.offset;
  });
  const bool inside = found != buckets.end() && found->whole.offset <= tensor.offset;
  return inside ? static_cast<std::size_t>(found - buckets.begin()) : buckets.size();
}

/// By operation, the buckets that it is the first and the last to write. Their order is the same
/// in programs that differ only in their rows or tokens.
struct BucketWrites {
  std::vector<std::vector<std::size_t>> begins, ends;
};

BucketWrites find_writes(const Program& program, std::span<const ShardedBucket> buckets) {
  const std::size_t count = program.operations.size();
  std::vector<std::size_t> first(buckets.size() + 1, count);
  std::vector<std::size_t> last(buckets.size() + 1);
  for (std::size_t i = 0; i < count; ++i) {
    for (const TensorId id : operands_of(program.operations[i]).writes) {
      const std::size_t bucket = bucket_with(program[id], buckets);
      first[bucket] = std::min(first[bucket], i);
      last[bucket] = i;
    }
  }
  BucketWrites writes;
  writes.begins.resize(count);
  writes.ends.resize(count);
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    if (first[bucket] == count) continue;  // Its parameters are never used.
    writes.begins[first[bucket]].push_back(bucket);
    writes.ends[last[bucket]].push_back(bucket);
  }
  return writes;
}

}  // namespace

void scatter_in_place(Program& program, std::span<const ShardedBucket> buckets) {
  const BucketWrites writes = find_writes(program, buckets);
  const std::vector<Operation> given = std::exchange(program.operations, {});
  for (std::size_t i = 0; i < given.size(); ++i) {
    program.operations.push_back(given[i]);
    for (const std::size_t bucket : writes.ends[i])
      program.operations.emplace_back(op::ReduceScatter{program.add(buckets[bucket].whole)});
  }
}

void scatter_from_temporaries(Program& program, std::span<const ShardedBucket> buckets,
                              bool accumulate) {
  const BucketWrites writes = find_writes(program, buckets);
  std::int64_t all = 0;
  std::vector<TensorId> temporaries;
  std::vector<TensorId> pieces;
  for (const ShardedBucket& bucket : buckets) {
    all += bucket.whole.count;
    temporaries.push_back(program.add({.count = bucket.whole.count}));
    pieces.push_back(program.add(bucket.piece));
  }
  for (Tensor& tensor : program.tensors) {
    const std::size_t bucket = bucket_with(tensor, buckets);
    if (bucket == buckets.size()) continue;
    tensor.within = temporaries[bucket].index;
    tensor.offset -= buckets[bucket].whole.offset;
  }

  std::vector<Operation> operations;
  std::optional<std::size_t> travelling;
  const auto receive = [&] {
    if (!travelling) return;
    const TensorId kept = program.add(buckets[*travelling].kept);
    operations.emplace_back(op::AwaitReductions{});
    operations.emplace_back(op::Activate{
        .x = pieces[*travelling], .addend = accumulate ? kept : TensorId{}, .y = kept});
    travelling.reset();
  };
  const auto is_large = [&](std::size_t bucket) {
    return buckets[bucket].whole.count * kLargeShareOneIn > all;
  };
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    for (const std::size_t bucket : writes.begins[i]) {
      if (travelling && (is_large(*travelling) || is_large(bucket))) receive();
      // For the gaps between the parameters.
      operations.emplace_back(op::Zero{temporaries[bucket]});
    }
    operations.push_back(program.operations[i]);
    for (const std::size_t bucket : writes.ends[i]) {
      receive();
      operations.emplace_back(op::ReduceScatter{temporaries[bucket]});
      travelling = bucket;
    }
  }
  receive();
  program.operations = std::move(operations);
}

}  // namespace gpurun
