#pragma once

#include <filesystem>

#include "common/core/descriptor.h"
#include "runner/launch/process_spec.h"

namespace gpurun {

/// The last line of defence against processes that are left behind. An agent ends all below it
/// when its supervisor dies, and a supervisor does so for its own host's agent. This is for an
/// agent that is killed on another host, or together with its supervisor: a small process that
/// then kills whatever carries the attempt's mark in its environment, and removes `scratch`.
class OrphanKiller {
 public:
  /// It forks, so this process must have no other thread. `kill_descendants` ends it.
  explicit OrphanKiller(const std::filesystem::path& scratch);

  /// For the workers, whose children inherit it.
  [[nodiscard]] const EnvVariable& mark() const { return mark_; }

 private:
  EnvVariable mark_;
  Descriptor lifeline_;
};

}  // namespace gpurun
