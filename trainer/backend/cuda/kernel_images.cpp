#include "trainer/backend/cuda/kernel_images.h"

#include <cstdlib>
#include <string_view>

// Puts a file into the program's read-only data, with the final NUL that PTX needs.
#define GPURUN_EMBED(symbol, path)                                      \
  asm(".pushsection .rodata\n.balign 64\n" #symbol ":\n.incbin \"" path \
      "\"\n.byte 0\n.popsection");                                      \
  extern "C" [[gnu::visibility("hidden")]] const char symbol  // NOLINT(bugprone-macro-parentheses)

#ifdef GPURUN_FATBIN
GPURUN_EMBED(kGpurunFatbin, GPURUN_FATBIN);
#endif
#ifdef GPURUN_PTX
GPURUN_EMBED(kGpurunPtx, GPURUN_PTX);
#endif

namespace gpurun::cuda {

std::vector<KernelImage> kernel_images() {
  std::vector<KernelImage> images = {
#ifdef GPURUN_FATBIN
      {"CUDA " GPURUN_NVCC_VERSION " machine code", &kGpurunFatbin, 75, GPURUN_NVCC_MAJOR * 1000},
#endif
#ifdef GPURUN_PTX
      {"portable PTX", &kGpurunPtx, 30, 8000},
#endif
  };
  const char* wanted = std::getenv("GPURUN_CUDA_KERNELS");
  if (wanted != nullptr && std::string_view(wanted) == "ptx") {
    std::erase_if(images, [](const KernelImage& image) { return image.least_capability > 30; });
  }
  return images;
}

}  // namespace gpurun::cuda
