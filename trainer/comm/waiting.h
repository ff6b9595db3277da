#pragma once

namespace gpurun {

/// Whether this process is inside an MPI call that waits for the other ranks. Such a call spins, so
/// CPU time does not show it. Any thread may ask.
[[nodiscard]] bool waits_for_peers();

}  // namespace gpurun
