#include "tests/conformance/cuda/gpu_under_test.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "common/core/error.h"
#include "runner/devices/library_search.h"
#include "trainer/backend/cuda/device.h"

namespace gpurun::conformance {
namespace {

/// The copy that gpurun would try first; empty for none.
std::string first_copy(const std::string& library, const cuda::DeviceInfo& device) {
  const Environment inherited = [](const std::string& name) {
    const char* value = std::getenv(name.c_str());
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  };
  for (const LibraryCopy& copy : search_libraries({library}, inherited).copies) {
    const int least_capability = copy.cuda >= 13 ? 75 : 50;
    if (copy.cuda * 1000 <= cuda::driver_version() && device.capability >= least_capability)
      return copy.path;
  }
  return "";
}

void fail_test(const Notice& step_down) {
  // The cases' sizes are odd on purpose, and tensor cores need not take those.
  if (step_down.cause != "no_tensor_cores") ADD_FAILURE() << step_down.message;
}

GpuUnderTest find_gpu() {
  try {
    const std::vector<cuda::DeviceInfo> devices = cuda::list_devices();
    if (devices.empty()) return {.obstacle = "no usable GPU: the driver lists none"};
    const cuda::DeviceInfo& device = devices.front();
    return {.capability = device.capability,
            .options = {.uuid = device.uuid,
                        .cublas = first_copy("cublas", device),
                        .cudnn = first_copy("cudnn", device),
                        .graphs = cuda::driver_version() >= 11040,
                        .fell_back = fail_test}};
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
