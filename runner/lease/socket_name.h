#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/descriptor.h"

namespace gpurun {

/// The name of an abstract Unix socket, used as a lock among all users of a host. One process at a
/// time has it, nobody can take it away, and it goes with that process. Unlike a lock file it needs
/// no shared folder, and no cleaner of /tmp can delete it. Its scope is the network namespace.
class SocketName {
 public:
  /// Nothing if another process has the name.
  [[nodiscard]] static std::optional<SocketName> take(std::string_view name);
  /// Its owner notices nothing.
  [[nodiscard]] static bool is_taken(std::string_view name);
  /// What follows `prefix` in each name that begins with it. A name may be missed while others come
  /// and go.
  [[nodiscard]] static std::vector<std::string> list(std::string_view prefix);

 private:
  explicit SocketName(Descriptor socket) : socket_(std::move(socket)) {}

  Descriptor socket_;
};

}  // namespace gpurun
