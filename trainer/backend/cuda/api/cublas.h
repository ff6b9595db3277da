#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>

#include "trainer/backend/cuda/api/driver.h"

// The part of cuBLASLt 12 and 13 that gpurun uses.
namespace gpurun::cuda {

using LtHandle = struct OpaqueLt*;
using LtMatmulHandle = struct OpaqueLtMatmul*;
using LtLayoutHandle = struct OpaqueLtLayout*;
using LtPreferenceHandle = struct OpaqueLtPreference*;
using LtAlgorithm = std::array<std::uint64_t, 8>;

struct LtHeuristic {
  LtAlgorithm algorithm;
  std::size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

#define GPURUN_CUBLAS_CONSTANTS(X)                   \
  X(CUBLAS_STATUS_SUCCESS, 0)                        \
  X(CUBLAS_STATUS_NOT_INITIALIZED, 1)                \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                   \
  X(CUDA_R_32F, 0)                                   \
  X(CUDA_R_16BF, 14)                                 \
  X(CUBLAS_OP_N, 0)                                  \
  X(CUBLAS_OP_T, 1)                                  \
  X(CUBLAS_COMPUTE_32F, 68)                          \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                  \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                  \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)            \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)           \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)  \
  X(CUBLASLT_EPILOGUE_RELU, 2)                       \
  X(CUBLASLT_EPILOGUE_BIAS, 4)                       \
  X(CUBLASLT_EPILOGUE_RELU_BIAS, 6)                  \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)       \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)   \
  X(CUBLASLT_MATMUL_PREF_IMPL_MASK, 12)              \
  X(CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, 15)      \
  X(CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA, 1)            \
  X(CUBLASLT_NUMERICAL_IMPL_FLAGS_OP_TYPE_MASK, 255) \
  X(CUBLASLT_ALGO_CONFIG_ID, 0)                      \
  X(CUBLASLT_ALGO_CONFIG_TILE_ID, 1)                 \
  X(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 2)              \
  X(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 3)        \
  X(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4)           \
  X(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 5)           \
  X(CUBLASLT_ALGO_CONFIG_STAGES_ID, 6)               \
  X(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 7)          \
  X(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 8)        \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)
GPURUN_CUBLAS_CONSTANTS(GPURUN_DECLARE_CONSTANT)

#define GPURUN_CUBLAS_FUNCTIONS(X)                                                             \
  X(cublasLtGetVersion, std::size_t, ())                                                       \
  X(cublasLtGetStatusName, const char*, (int))                                                 \
  X(cublasLtLoggerSetCallback, int, (void (*)(int, const char*, const char*)))                 \
  X(cublasLtLoggerSetFile, int, (std::FILE*))                                                  \
  X(cublasLtLoggerSetLevel, int, (int))                                                        \
  X(cublasLtCreate, int, (LtHandle*))                                                          \
  X(cublasLtDestroy, int, (LtHandle))                                                          \
  X(cublasLtMatmulDescCreate, int, (LtMatmulHandle*, int, int))                                \
  X(cublasLtMatmulDescDestroy, int, (LtMatmulHandle))                                          \
  X(cublasLtMatmulDescSetAttribute, int, (LtMatmulHandle, int, const void*, std::size_t))      \
  X(cublasLtMatrixLayoutCreate, int,                                                           \
    (LtLayoutHandle*, int, std::uint64_t, std::uint64_t, std::int64_t))                        \
  X(cublasLtMatrixLayoutSetAttribute, int, (LtLayoutHandle, int, const void*, std::size_t))    \
  X(cublasLtMatrixLayoutDestroy, int, (LtLayoutHandle))                                        \
  X(cublasLtMatmulPreferenceCreate, int, (LtPreferenceHandle*))                                \
  X(cublasLtMatmulPreferenceDestroy, int, (LtPreferenceHandle))                                \
  X(cublasLtMatmulPreferenceSetAttribute, int,                                                 \
    (LtPreferenceHandle, int, const void*, std::size_t))                                       \
  X(cublasLtMatmulAlgoGetHeuristic, int,                                                       \
    (LtHandle, LtMatmulHandle, LtLayoutHandle, LtLayoutHandle, LtLayoutHandle, LtLayoutHandle, \
     LtPreferenceHandle, int, LtHeuristic*, int*))                                             \
  X(cublasLtMatmulAlgoCapGetAttribute, int,                                                    \
    (const LtAlgorithm*, int, void*, std::size_t, std::size_t*))                               \
  X(cublasLtMatmulAlgoConfigGetAttribute, int,                                                 \
    (const LtAlgorithm*, int, void*, std::size_t, std::size_t*))                               \
  X(cublasLtMatmul, int,                                                                       \
    (LtHandle, LtMatmulHandle, const void*, const void*, LtLayoutHandle, const void*,          \
     LtLayoutHandle, const void*, const void*, LtLayoutHandle, void*, LtLayoutHandle,          \
     const LtAlgorithm*, void*, std::size_t, StreamHandle))

struct CublasApi {
  explicit CublasApi(const std::string& path) {
    const SharedLibrary library(path);
    CublasApi& table = *this;
    GPURUN_CUBLAS_FUNCTIONS(GPURUN_REQUIRE_FUNCTION)
  }

  GPURUN_CUBLAS_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
};

}  // namespace gpurun::cuda
