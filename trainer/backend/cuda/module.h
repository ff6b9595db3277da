#pragma once

#include <cstdint>
#include <string>

#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/kernel_images.h"
#include "trainer/backend/cuda/task.h"

namespace gpurun::cuda {

/// One of the project's kernels.
struct Kernel {
  std::string name;
  FunctionHandle function = nullptr;
  /// As many as the GPU runs at once. Most kernels loop over whatever work is beyond their grid.
  std::int64_t resident_blocks = 0;

  /// A task that launches it on so many blocks. The stream must outlive it.
  template <typename Arguments>
  [[nodiscard]] Task launch(const Arguments& arguments, std::int64_t blocks,
                            const Stream& stream) const {
    return [handle = function, copy = arguments, blocks, &stream]() mutable {
      enqueue(handle, &copy, blocks, stream);
    };
  }

 private:
  static void enqueue(FunctionHandle handle, void* arguments, std::int64_t blocks,
                      const Stream& stream);
};

/// The project's kernels, loaded on the GPU in use. Like its context, they are loaded once and
/// last as long as the process.
class Module {
 public:
  /// Loads the first image that suits the GPU and its driver. Throws DriverError if none does.
  explicit Module(const DeviceInfo& device);

  [[nodiscard]] const KernelImage& image() const { return image_; }
  [[nodiscard]] Kernel kernel(const std::string& name) const;

 private:
  ModuleHandle module_ = nullptr;
  KernelImage image_{};
  int multiprocessors_;
};

}  // namespace gpurun::cuda
