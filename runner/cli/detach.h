#pragma once

#include <filesystem>
#include <optional>

#include "runner/report/console.h"

namespace gpurun {

/// `--detach`. The run is a child in a session of its own, which never has the terminal or an ssh
/// connection's pipes. Until the job is checked, the parent shows what the child says, and the
/// child dies with it.
class Detacher {
 public:
  /// Call it before any thread or child is started. In the parent it returns the exit code, when
  /// the child has detached or ended. In the child it returns nothing, at once.
  [[nodiscard]] std::optional<int> fork(Console& console);
  /// In the child: once, lets the parent go, which prints the folder.
  void detach(const std::filesystem::path& folder, bool goes_on, Console& console) const;

 private:
  /// Only `detach` or the exit closes it, so that the parent also shows an error that ends the
  /// child.
  int to_parent_ = -1;
};

}  // namespace gpurun
