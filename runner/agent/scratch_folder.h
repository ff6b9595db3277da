#pragma once

#include <filesystem>

#include "common/core/descriptor.h"

namespace gpurun {

/// A folder that only this user can enter, for the agent's socket and MPI's files. It is in memory
/// where there is room, and is removed with all that it holds.
class ScratchFolder {
 public:
  /// It also removes the folders of this user's earlier agents that were killed outright.
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor lock_;  ///< Shows other agents that the folder is in use.
};

/// Removes `folder` if it is a scratch folder of this user whose agent is dead.
void remove_if_abandoned(const std::filesystem::path& folder);

}  // namespace gpurun
