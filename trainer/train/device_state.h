#pragma once

#include <optional>
#include <span>
#include "trainer/backend/backend.h"
#include "trainer/graph/compiler.h"
#include "trainer/layers/network.h"
#include "trainer/state/checkpoint_tensors.h"

namespace gpurun {

/// Moves slices of a network's parameters to and from the buffers of one worker, which may have
/// them elsewhere, in bfloat16, or only in part. All buffers are zero until they are written.
class DeviceState {
 public:
  /// Its arguments must outlive it.
  DeviceState(const Network& network, const Compiler& compiler, const Shard& shard,
              Backend& backend)
      : network_(network), compiler_(compiler), shard_(shard), backend_(backend) {}

  /// What falls to another worker is passed over.
  void write(StateBuffer buffer, const Slice& slice, std::span<const float> values);
  /// The worker must have all of it.
  void read(StateBuffer buffer, const Slice& slice, std::span<float> values);

  [[nodiscard]] bool is_sharded() const { return shard_.kind != Sharding::none; }
  /// Under sharding, the part that is this worker's to save. What is not trained is rank 0's.
  [[nodiscard]] std::optional<Slice> own_part(const Parameter& parameter) const;

 private:
  /// The values of a slice that a buffer holds.
  struct Held {
    std::int64_t skipped = 0;  ///< Before them.
    Tensor tensor;
  };
  [[nodiscard]] Held find(StateBuffer buffer, const Slice& slice) const;

  const Network& network_;
  const Compiler& compiler_;
  const Shard& shard_;
  Backend& backend_;
};

}  // namespace gpurun
