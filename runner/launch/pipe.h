#pragma once

#include <fcntl.h>

#include <array>

#include "trainer/core/descriptor.h"
#include "trainer/core/error.h"

namespace gpurun {

/// Both ends of a pipe. Children inherit neither unless they are given it.
struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

[[nodiscard]] inline Pipe make_pipe(int flags = 0) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | flags) != 0) throw_errno("", "create a pipe");
  return {.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

}  // namespace gpurun
