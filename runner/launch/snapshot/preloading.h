#pragma once

#include <filesystem>

#include "common/core/descriptor.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/snapshot/snapshot.h"

namespace gpurun {

/// Has the programs of this host read a snapshot. It must outlive them.
class Preloading {
 public:
  explicit Preloading(Snapshot snapshot);

  /// `worker` has the absolute path of its program as its first word.
  [[nodiscard]] ProcessSpec applied_to(ProcessSpec worker) const;

 private:
  Snapshot snapshot_;
  Descriptor in_memory_;  ///< The library, where it cannot be loaded from the snapshot's folder.
  std::filesystem::path library_;
};

}  // namespace gpurun
