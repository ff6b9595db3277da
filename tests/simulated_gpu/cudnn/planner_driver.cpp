// While the real cuDNN plans, it loads the kernels that it has compiled.
#include <cuda.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  *library = static_cast<CUlibrary>(const_cast<void*>(code));
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  *kernel = reinterpret_cast<CUkernel>(library);
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
