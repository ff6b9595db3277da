#include "trainer/backend/cuda/module.h"

#include <array>
#include <map>
#include <mutex>
#include <string>

namespace gpurun::cuda {
namespace {

/// A multiprocessor holds up to 2,048 threads.
constexpr std::int64_t kBlocksPerMultiprocessor = 2048 / kernel::kThreads;

struct Loaded {
  ModuleHandle handle;
  KernelImage image;
};

Loaded load(const DeviceInfo& device) {
  const int version = driver_version();
  int status = kCUDA_ERROR_NO_BINARY_FOR_GPU;
  for (const KernelImage& image : kernel_images()) {
    if (device.capability < image.least_capability) continue;
    status = kCUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (version < image.least_driver) continue;
    ModuleHandle handle = nullptr;
    status = driver().cuModuleLoadData(&handle, image.bytes);
    if (status == kCUDA_SUCCESS) return {handle, image};
  }
  throw DriverError(status, "load gpurun's kernels");
}

}  // namespace

bool passes_trial(const Task& task) {
  try {
    task();
    return true;
  } catch (const Error&) {
    return false;  // If the GPU itself has failed, the next wait says so.
  }
}

Module::Module(const DeviceInfo& device)
    : full_grid_(device.multiprocessors * kBlocksPerMultiprocessor) {
  // A driver that cannot write its cache compiles the PTX at every load, which takes seconds.
  static std::mutex mutex;
  static std::map<std::string, Loaded> by_gpu;
  const std::scoped_lock lock(mutex);
  auto found = by_gpu.find(device.uuid);
  if (found == by_gpu.end()) found = by_gpu.emplace(device.uuid, load(device)).first;
  module_ = found->second.handle;
  image_ = found->second.image;
}

FunctionHandle Module::find(const char* name) const {
  FunctionHandle function = nullptr;
  check(driver().cuModuleGetFunction(&function, module_, name),
        std::string("load the kernel ") + name);
  return function;
}

void Module::enqueue(FunctionHandle function, void* arguments, unsigned grid,
                     const Stream& stream) {
  std::array<void*, 1> parameters = {arguments};
  check(driver().cuLaunchKernel(function, grid, 1, 1, kernel::kThreads, 1, 1, 0, stream.get(),
                                parameters.data(), nullptr),
        "launch a kernel");
}

}  // namespace gpurun::cuda
