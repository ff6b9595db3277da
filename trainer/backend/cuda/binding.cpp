#include "trainer/backend/cuda/binding.h"

#include <bit>
#include <limits>
#include <utility>

namespace gpurun::cuda {

void Binding::require_workspace(std::int64_t bytes) const {
  if (bytes > workspace.size())
    throw DriverError(kCUDA_ERROR_OUT_OF_MEMORY, "allocate its workspace");
}

void Binding::add(Task task, const std::string& method) {
  tasks.push_back(std::move(task));
  if (std::ranges::count(methods, method) == 0) methods.push_back(method);
}

void Binding::clear(const void* memory, std::int64_t bytes) {
  add([to = reinterpret_cast<Address>(memory), bytes,
       &on = stream] { fill_with_zeros(to, bytes, on); },
      "memset");
}

bool bind_together(const Operation& first, const Operation& second, Binding& binding) {
  if (const auto* moments = std::get_if<op::Moments>(&first)) {
    const auto* statistics = std::get_if<op::Statistics>(&second);
    if (statistics == nullptr || statistics->sums != moments->sums) return false;
    bind_operation(*moments, binding, statistics);
    return true;
  }
  const auto* slope = std::get_if<op::ActivateBackward>(&first);
  if (slope == nullptr || slope->activation != Activation::relu) return false;
  if (const auto* sum = std::get_if<op::ColumnSum>(&second);
      sum != nullptr && sum->x == slope->dx) {
    bind_operation(*sum, binding, slope);
    return true;
  }
  const auto* sums = std::get_if<op::GradientMoments>(&second);
  if (sums == nullptr || sums->dy != slope->dx) return false;
  bind_operation(*sums, binding, slope);
  return true;
}

std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

std::int64_t lanes_for(std::int64_t width) {
  return std::min<std::int64_t>(power_of_two_from(divide_up(width, 8)), kernel::kThreads);
}

unsigned narrow(std::int64_t size) {
  ensure(size >= 0 && size <= std::numeric_limits<int>::max(), "a size fits a kernel's index");
  return static_cast<unsigned>(size);
}

kernel::Window narrow(const Window& window) {
  const auto slide = [](const WindowAxis& s) {
    const auto small = [](std::int64_t size) { return static_cast<int>(narrow(size)); };
    return kernel::WindowAxis{small(s.input), small(s.output), small(s.size), small(s.stride),
                              static_cast<int>(s.pad)};
  };
  return {narrow(window.rows), narrow(window.channels), slide(window.height), slide(window.width)};
}

}  // namespace gpurun::cuda
