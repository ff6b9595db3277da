#pragma once

#include <optional>

namespace gpurun {

/// How the process that did the work has ended.
struct MainProcessExit {
  int exit_code = 0;           ///< 128 + N after signal N.
  bool out_of_memory = false;  ///< The kernel killed it for that.
};

/// A container's first process gets no signal that it does not handle, and inherits every orphan,
/// also those of `docker exec`. So it forks: the child does the work as it would anywhere, and the
/// parent passes signals on and reaps. Call this before there are threads.
///
/// Returns nothing in the child, and at once in any process but PID 1.
[[nodiscard]] std::optional<MainProcessExit> serve_as_init();

}  // namespace gpurun
