#include "trainer/backend/cuda/binding.h"

#include <limits>

namespace gpurun::cuda {

void Binding::clear(const void* memory, std::int64_t bytes) {
  tasks.emplace_back([to = reinterpret_cast<Address>(memory), bytes, &on = stream] {
    fill_with_zeros(to, bytes, on);
  });
}

unsigned narrow(std::int64_t size) {
  ensure(size >= 0 && size <= std::numeric_limits<int>::max(), "a size fits a kernel's index");
  return static_cast<unsigned>(size);
}

kernel::Window narrow(const Window& window) {
  const auto slide = [](const Slide& s) {
    const auto small = [](std::int64_t size) { return static_cast<int>(narrow(size)); };
    return kernel::Slide{small(s.input), small(s.output), small(s.size), small(s.stride),
                         static_cast<int>(s.pad)};
  };
  return {narrow(window.rows), narrow(window.channels), slide(window.height), slide(window.width)};
}

}  // namespace gpurun::cuda
