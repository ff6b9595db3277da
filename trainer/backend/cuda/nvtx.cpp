#include "trainer/backend/cuda/nvtx.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

gpurun::cuda::TraceRange::TraceRange(const char* name) { nvtxRangePushA(name); }
gpurun::cuda::TraceRange::~TraceRange() { nvtxRangePop(); }
#else
gpurun::cuda::TraceRange::TraceRange(const char* /*name*/) {}
gpurun::cuda::TraceRange::~TraceRange() = default;
#endif
