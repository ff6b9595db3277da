#pragma once

namespace gpurun {

/// The supervisor's hand on this host, speaking frames over standard input and output. It probes
/// the host, starts what it is told to, and relays between the supervisor and the workers. When
/// the supervisor hangs up or falls silent, it kills every process below it and removes their
/// files. Returns the exit code.
[[nodiscard]] int run_agent();

}  // namespace gpurun
