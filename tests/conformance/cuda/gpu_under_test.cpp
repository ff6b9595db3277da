#include "tests/conformance/cuda/gpu_under_test.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "trainer/backend/cuda/device.h"
#include "trainer/core/error.h"

namespace gpurun::conformance {
namespace {

std::string first_copy(std::initializer_list<const char*> names) {
  const char* folder = std::getenv("GPURUN_CUDA_LIBRARY_PATH");
  for (const char* name : names) {
    std::string list = folder != nullptr ? folder : "";
    for (std::size_t at = 0; at < list.size();) {
      const std::size_t end = std::min(list.find(':', at), list.size());
      const auto path = std::filesystem::path(list.substr(at, end - at)) / name;
      if (std::filesystem::exists(path)) return path;
      at = end + 1;
    }
  }
  return "";
}

GpuUnderTest find_gpu() {
  try {
    const std::vector<cuda::DeviceInfo> devices = cuda::list_devices();
    if (devices.empty()) return {.obstacle = "no usable GPU: the driver lists none"};
    const cuda::DeviceInfo& device = devices.front();
    return {
        .capability = device.capability,
        .options = {.uuid = device.uuid,
                    .cublas = first_copy({"libcublasLt.so.13", "libcublasLt.so.12"}),
                    .cudnn = first_copy({"libcudnn.so.9"}),
                    .fell_back = [](const Notice& notice) { ADD_FAILURE() << notice.message; }}};
  } catch (const Error& error) {
    return {.obstacle = std::string("no usable GPU: ") + error.what()};
  }
}

}  // namespace

const GpuUnderTest& gpu_under_test() {
  static const GpuUnderTest gpu = find_gpu();
  return gpu;
}

}  // namespace gpurun::conformance
