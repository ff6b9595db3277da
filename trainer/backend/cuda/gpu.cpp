#include "trainer/backend/cuda/gpu.h"

#include <fmt/core.h>

#include <functional>

#include "trainer/backend/cuda/graph_capture.h"

namespace gpurun::cuda {
namespace {

DeviceInfo open_device(const std::string& uuid) {
  DeviceInfo device = find_device(uuid);
  use_device(device);
  return device;
}

template <typename Library>
void start_library(Gpu& gpu, std::optional<Library>& library, const char* name,
                   const std::string& path) {
  if (path.empty()) return;
  try {
    library.emplace(gpu.options, gpu.stream);
  } catch (const Error& error) {
    gpu.fall_back(name,
                  {.cause = "library_failed",
                   .message = fmt::format("gpurun's own, slower kernels stand in for {} on {}: {}",
                                          name, gpu.device.name, error.diagnoses().front().cause),
                   .remedy = "run `gpurun doctor`"});
  }
}

}  // namespace

// The libraries take their own memory before the arena does, since they report a lack of it badly.
Gpu::Gpu(Communicator& group, const CudaOptions& chosen)
    : communicator(group),
      options(chosen),
      device(open_device(chosen.uuid)),
      module(device),
      stream(make_stream()),
      waiter(chosen.timeout),
      arena(meter),
      workspace(meter),
      selector(
          options, device,
          {.time =
               [this](const Task& task) { return time_task(task, stream, waiter, options.graphs); },
           .fall_back = std::bind_front(&Gpu::fall_back, this)}) {
  start_library(*this, cublas, "cuBLASLt", options.cublas);
  start_library(*this, cudnn, "cuDNN", options.cudnn);
  if (group.size() == 1) return;
  reducer = options.nccl.empty() ? make_host_reducer(group, stream, waiter)
                                 : make_nccl_reducer(group, device, options, stream, waiter);
}

Gpu::~Gpu() { waiter.drain_quietly(stream); }

void Gpu::fall_back(const std::string& subject, const Notice& notice) {
  if (reported.insert(subject).second && options.fell_back) options.fell_back(notice);
}

}  // namespace gpurun::cuda
