// The real library says only in this text, among its constants, which CUDA it was built for.
#include <nccl.h>

#define GPURUN_DIGITS(number) #number
#define GPURUN_TEXT(number) GPURUN_DIGITS(number)

namespace gpurun::simulated {

[[gnu::used]] constexpr char kBanner[] = "NCCL version " GPURUN_TEXT(NCCL_MAJOR) "." GPURUN_TEXT(
    NCCL_MINOR) "." GPURUN_TEXT(NCCL_PATCH) "+cuda" GPURUN_TEXT(GPURUN_CUDA_MAJOR) ".0";

}  // namespace gpurun::simulated
