#include "trainer/backend/cuda/images.h"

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
  return {
#ifdef GPURUN_FATBIN
      {"CUDA " GPURUN_NVCC_VERSION " machine code", &kGpurunFatbin, 75, GPURUN_NVCC_MAJOR * 1000},
#endif
#ifdef GPURUN_PTX
      {"portable PTX", &kGpurunPtx, 30, 8000},
#endif
  };
}

}  // namespace gpurun::cuda
