#pragma once

#include "tests/simulated_gpu/driver/memory.h"

// Checks every load and store of a kernel. The kernels are compiled with -fsanitize=thread, which
// puts a call before each, and accesses.cpp answers those calls in place of the sanitizer's
// library.
namespace gpurun::simulated_driver {

/// Within its block.
inline unsigned running_thread = 0;

/// `private_memory` holds the threads' stacks and the argument.
void begin_kernel(Range private_memory);
void begin_block();
void pass_barrier();
/// On a card that computes wrongly, this is where the results go wrong.
void end_kernel();

}  // namespace gpurun::simulated_driver
