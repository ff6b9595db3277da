#pragma once

#include <cstddef>
#include <span>

// swapcontext makes a system call for the signal mask, which costs more than most threads do.
#if defined(__x86_64__) && !defined(GPURUN_PORTABLE_FIBRES)
#define GPURUN_X86_FIBRES
#else
#include <ucontext.h>
#endif

namespace gpurun::simulated_driver {

/// A suspended line of execution. A fresh one can only be switched from.
class Fibre {
 public:
  /// Makes it start `entry`, which must never return, when it is next switched to.
  void prepare(std::span<std::byte> stack, void (*entry)());

  /// Suspends the caller in this fibre, and resumes `next`.
  void switch_to(Fibre& next);

 private:
#ifdef GPURUN_X86_FIBRES
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_{};
#endif
};

}  // namespace gpurun::simulated_driver
