#include "tests/simulated_gpu/driver/services.h"

extern "C" CUresult cuGetErrorName(CUresult error, const char** name) {
  if (gpurun::simulated::has_fault("stub-driver")) return CUDA_ERROR_STUB_LIBRARY;
  if (!name) return CUDA_ERROR_INVALID_VALUE;
  switch (error) {
#define GPURUN_ERROR(status) \
  case status:               \
    *name = #status;         \
    return CUDA_SUCCESS;
// The build takes the list from cuda.h.
#include "error_names.inc"
    default:
      *name = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}
