#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/images.h"
#include "trainer/backend/cuda/kernels/arguments.h"

namespace gpurun::cuda {

/// Queues an operation, or part of one. It neither waits nor allocates, so it can be recorded.
using Task = std::function<void()>;

/// Queues a library's task once, to learn whether the library takes it: a plan can be refused at
/// its first use, which is also when its code is loaded into the GPU's memory.
[[nodiscard]] bool passes_trial(const Task& task);

/// The project's kernels, loaded on the GPU in use. Like its context, they are loaded once and
/// last as long as the process.
class Module {
 public:
  /// Loads the first image that suits the GPU and its driver. Throws DriverError if none does.
  explicit Module(const DeviceInfo& device);

  [[nodiscard]] const KernelImage& image() const { return image_; }
  /// Enough blocks to fill the GPU. Most kernels loop over whatever work is beyond their grid.
  [[nodiscard]] std::int64_t full_grid() const { return full_grid_; }

  /// A task that launches the kernel which takes `Arguments`. The stream must outlive it.
  template <typename Arguments>
  [[nodiscard]] Task launch(const Arguments& arguments, std::int64_t blocks,
                            const Stream& stream) const {
    return launch(Arguments::kKernel, arguments, std::min(blocks, full_grid_), stream);
  }
  /// Likewise for the kernel of that name, on just that many blocks.
  template <typename Arguments>
  [[nodiscard]] Task launch(const char* name, const Arguments& arguments, std::int64_t blocks,
                            const Stream& stream) const {
    const auto grid = static_cast<unsigned>(blocks);
    return [function = find(name), copy = arguments, grid, &stream]() mutable {
      enqueue(function, &copy, grid, stream);
    };
  }

 private:
  [[nodiscard]] FunctionHandle find(const char* name) const;
  static void enqueue(FunctionHandle function, void* arguments, unsigned grid,
                      const Stream& stream);

  ModuleHandle module_ = nullptr;
  KernelImage image_{};
  std::int64_t full_grid_;
};

}  // namespace gpurun::cuda
