#include "runner/supervise/framework_errors.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

// The first row that fits wins, so a text that may be a mere warning, or follow from another,
// comes late.
constexpr auto kFrameworkErrors = std::to_array<FrameworkError>({
    {"no_kernel_image", "no kernel image is available|CUDA_ERROR_NO_BINARY_FOR_GPU", "",
     "the program's libraries were built without code for this GPU's compute capability",
     "install a build that covers the card: one for a newer CUDA if the card is new, for an older "
     "one if it is old; `gpurun doctor` gives its compute capability"},
    {"out_of_memory",
     "CUDA out of memory|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|"
     "cudaErrorMemoryAllocation|OOM when allocating|RESOURCE_EXHAUSTED: Out of memory|"
     "CUBLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_ALLOC_FAILED",
     "", "the GPU's memory ran out",
     "use a smaller batch and accumulate gradients, or mixed precision; `gpurun doctor` shows "
     "what else holds memory on the GPU"},
    {"cublas_not_initialized", "CUBLAS_STATUS_NOT_INITIALIZED|CUDNN_STATUS_NOT_INITIALIZED", "",
     "the library could not start: most often the GPU's memory was already full, or else a copy "
     "from another CUDA release was loaded",
     "use a smaller batch, or free the GPU; if there is room, take other CUDA installations out "
     "of LD_LIBRARY_PATH. CUDA_LAUNCH_BLOCKING=1 shows an earlier error that this one may hide"},
    {"small_shared_memory",
     "insufficient shared memory|out of shared memory|unable to write to file </torch_|"
     "unable to allocate shared memory|Error while creating shared memory segment|"
     "failed to extend /dev/shm",
     "", "/dev/shm, which data loaders and NCCL use between processes, is too small",
     "give a container --shm-size=8g or --ipc=host; or use fewer loader processes, and "
     "NCCL_SHM_DISABLE=1"},
    {"invalid_device", "invalid device ordinal|Duplicate GPU detected", "",
     "there are more workers on the host than GPUs, or the program chooses a GPU by a fixed number",
     "start one worker for each GPU (`workers: per_gpu`), and have each take the GPU numbered "
     "LOCAL_RANK"},
    {"driver_too_old",
     "driver version is insufficient|NVIDIA driver on your system is too old|"
     "provided PTX was compiled with an unsupported toolchain",
     "", "the program's libraries were built for a newer CUDA than the driver runs",
     "install a build for the CUDA release that `gpurun doctor` shows, or update the driver"},
    {"built_without_cuda", "not compiled with CUDA enabled|doesn't have NCCL built in", "",
     "the program asks for CUDA or NCCL, and its PyTorch is a build for the CPU alone",
     "install a CUDA build of PyTorch; without a GPU, use the device `cpu` and the backend `gloo`"},
    {"needs_gpu",
     "Found no NVIDIA driver|No CUDA GPUs are available|is only supported with GPUs|"
     "no CUDA-capable device is detected|deserialize object on a CUDA device",
     "",
     "the program insists on a GPU, and sees none; a fallback to the CPU cannot change its code",
     "run `gpurun doctor`; or have the program choose its device and backend by GPURUN_DEVICE, "
     "which is gpu or cpu"},
    {kPortTaken, "EADDRINUSE|ddress already in use", "",
     "another process has the port that the program listens on",
     "have the program use ${MASTER_PORT}, which is a free one, and not a fixed port"},
    {"host_out_of_memory",
     "DefaultCPUAllocator: can't allocate memory|DefaultCPUAllocator: not enough memory|"
     "cannot allocate vector of size|std::bad_alloc|Unable to allocate|MemoryError",
     "", "the host's memory ran out",
     "give the job more memory, or hold less data at once; each worker has its own copy"},
    {"ranks_missing",
     "rendezvous: environment variable|KeyError: 'RANK'|KeyError: 'LOCAL_RANK'|"
     "KeyError: 'WORLD_SIZE'|KeyError: 'LOCAL_WORLD_SIZE'|KeyError: 'MASTER_ADDR'|"
     "KeyError: 'MASTER_PORT'",
     "", "the program expects torchrun's variables, which `workers: auto` leaves out on one host",
     "set resources.workers to per_gpu, or to a number such as 1"},
    {"module_missing", "ModuleNotFoundError: No module named|there is no package called", "",
     "the interpreter that PATH led to does not have this package",
     "activate the environment that has it before you start gpurun, or install it"},
    {kPeerLost,
     "Connection closed by peer|Connection reset by peer|ncclRemoteError|"
     "remote process exited|Connection was likely closed",
     "closed by peer|likely closed|gloo|pair.cc|nccl|NCCL|c10d|torch.distributed",
     "the worker lost its connection to another, which may have ended before it",
     "read the other ranks' logs, and check that all ranks make the same collective calls"},
    {"collective_timeout", "collective operation timeout|Timed out waiting", "",
     "the ranks waited for each other in vain: one is slow or skips a call, or their link is "
     "blocked",
     "give all ranks the same number of batches; `gpurun doctor` tests the links between GPUs"},
    {"library_missing", "libcu|libnccl|libnv|libnpp|CUDA libraries|GPU libraries",
     "cannot open shared object|Could not load|Unable to load|Cannot dlopen|undefined symbol|"
     "not found",
     "a CUDA library that the program needs cannot be loaded, or is of another release",
     "reinstall the framework with its CUDA packages, or load the CUDA module or set "
     "LD_LIBRARY_PATH to that release; `gpurun doctor` lists the copies on this host"},
});

bool has_any(std::string_view line, std::string_view texts) {
  return std::ranges::any_of(split(texts, '|'), [&](std::string_view text) {
    return line.find(text) != std::string_view::npos;
  });
}

}  // namespace

const FrameworkError* find_framework_error(std::string_view log) {
  const std::vector<std::string_view> lines = split(log, '\n');
  for (const FrameworkError& known : kFrameworkErrors) {
    const auto shows_it = [&](std::string_view line) {
      return has_any(line, known.signs) && (known.also.empty() || has_any(line, known.also));
    };
    if (std::ranges::any_of(lines, shows_it)) return &known;
  }
  return nullptr;
}

}  // namespace gpurun
