// What the driver and the libraries say of themselves.
#include <dlfcn.h>

#include <cstdlib>
#include <fstream>

#include "trainer/backend/cuda/api/cudnn.h"
#include "trainer/backend/cuda/api/driver.h"
#include "trainer/backend/cuda/api/nccl.h"
#include "trainer/backend/cuda/kernel_images.h"
#include "trainer/probe/tasks.h"

namespace gpurun::probe {
namespace {

/// NCCL has no call for it, but holds a text such as "NCCL version 2.28.9+cuda13.0" among its
/// constants, which come before its hundreds of megabytes of kernels.
int cuda_of_nccl(const std::string& path) {
  constexpr std::string_view kMark = "+cuda";
  std::string start(std::size_t{16} << 20U, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  const std::size_t place = start.find(kMark);
  if (place == std::string::npos) return 0;
  return static_cast<int>(std::strtol(start.c_str() + place + kMark.size(), nullptr, 10));
}

}  // namespace

void list_devices(ParentLink& parent) {
  KernelImages built;
  for (const cuda::KernelImage& image : cuda::kernel_images()) {
    built.images.push_back({image.description, image.least_capability, image.least_driver});
  }
  parent.send(built);

  const cuda::Driver& driver = cuda::driver();
  DriverOpened opened;
  if (Dl_info file{}; ::dladdr(reinterpret_cast<void*>(driver.cuInit), &file) != 0) {
    opened.path = file.dli_fname;
  }
  if (driver.cuDriverGetVersion(&opened.cuda) != cuda::kCUDA_SUCCESS) opened.cuda = 0;
  parent.send(opened);

  parent.send(DeviceList{cuda::list_devices()});
}

Identity identify(const Identify& request) {
  if (request.library == "cudnn") {
    const cuda::CudnnApi api(request.path);
    return {.version = static_cast<int>(api.cudnnGetVersion()),
            .cuda = static_cast<int>(api.cudnnGetCudartVersion() / 1000)};
  }
  const cuda::NcclApi api(request.path);
  Identity identity{.cuda = cuda_of_nccl(request.path)};
  if (api.ncclGetVersion(&identity.version) != cuda::kncclSuccess) identity.version = 0;
  return identity;
}

}  // namespace gpurun::probe
