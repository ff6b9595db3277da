#pragma once

namespace gpurun {

/// Tells the processor that this thread spins, so that it spares the core's other thread.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace gpurun
