#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "trainer/backend/cuda/api/driver.h"

// The part of cuDNN 9's backend API that gpurun uses.
namespace gpurun::cuda {

using DnnHandle = struct OpaqueDnn*;
using DnnDescriptorHandle = struct OpaqueDnnDescriptor*;

#define GPURUN_CUDNN_CONSTANTS(X)                                       \
  X(CUDNN_STATUS_SUCCESS, 0)                                            \
  X(CUDNN_DATA_FLOAT, 0)                                                \
  X(CUDNN_DATA_INT32, 4)                                                \
  X(CUDNN_DATA_BFLOAT16, 9)                                             \
  X(CUDNN_DATA_BOOLEAN, 11)                                             \
  X(CUDNN_REDUCE_TENSOR_ADD, 0)                                         \
  X(CUDNN_REDUCE_TENSOR_MAX, 3)                                         \
  X(CUDNN_CROSS_CORRELATION, 1)                                         \
  X(CUDNN_POINTWISE_ADD, 0)                                             \
  X(CUDNN_POINTWISE_MUL, 1)                                             \
  X(CUDNN_POINTWISE_DIV, 6)                                             \
  X(CUDNN_POINTWISE_SUB, 9)                                             \
  X(CUDNN_POINTWISE_EXP, 13)                                            \
  X(CUDNN_POINTWISE_LOG, 15)                                            \
  X(CUDNN_POINTWISE_RELU_FWD, 100)                                      \
  X(CUDNN_POINTWISE_CMP_GE, 303)                                        \
  X(CUDNN_POINTWISE_CMP_LT, 304)                                        \
  X(CUDNN_POINTWISE_LOGICAL_AND, 400)                                   \
  X(CUDNN_POINTWISE_GEN_INDEX, 501)                                     \
  X(CUDNN_POINTWISE_BINARY_SELECT, 601)                                 \
  X(CUDNN_HEUR_MODE_A, 3)                                               \
  X(CUDNN_HEUR_MODE_FALLBACK, 2)                                        \
  X(CUDNN_TYPE_HANDLE, 0)                                               \
  X(CUDNN_TYPE_DATA_TYPE, 1)                                            \
  X(CUDNN_TYPE_BOOLEAN, 2)                                              \
  X(CUDNN_TYPE_INT64, 3)                                                \
  X(CUDNN_TYPE_FLOAT, 4)                                                \
  X(CUDNN_TYPE_VOID_PTR, 6)                                             \
  X(CUDNN_TYPE_CONVOLUTION_MODE, 7)                                     \
  X(CUDNN_TYPE_HEUR_MODE, 8)                                            \
  X(CUDNN_TYPE_KNOB_TYPE, 9)                                            \
  X(CUDNN_TYPE_NUMERICAL_NOTE, 11)                                      \
  X(CUDNN_TYPE_POINTWISE_MODE, 14)                                      \
  X(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                                  \
  X(CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 18)                             \
  X(CUDNN_TYPE_BEHAVIOR_NOTE, 19)                                       \
  X(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                                \
  X(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                        \
  X(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                \
  X(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                           \
  X(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, 0)                         \
  X(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, 0)                              \
  X(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                            \
  X(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                                 \
  X(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                              \
  X(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                             \
  X(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                         \
  X(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, 7)                            \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)         \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)   \
  X(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)                   \
  X(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                        \
  X(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                          \
  X(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                                \
  X(CUDNN_BACKEND_MATMUL_DESCRIPTOR, 18)                                \
  X(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, 19)                      \
  X(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, 21)                             \
  X(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, 22)                   \
  X(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, 31)                     \
  X(CUDNN_ATTR_POINTWISE_MODE, 0)                                       \
  X(CUDNN_ATTR_POINTWISE_MATH_PREC, 1)                                  \
  X(CUDNN_ATTR_POINTWISE_AXIS, 9)                                       \
  X(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                              \
  X(CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                              \
  X(CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                              \
  X(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                         \
  X(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                          \
  X(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                           \
  X(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                           \
  X(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                    \
  X(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                         \
  X(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                 \
  X(CUDNN_ATTR_ENGINECFG_ENGINE, 300)                                   \
  X(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, 302)                             \
  X(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                              \
  X(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                       \
  X(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                      \
  X(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, 600)                              \
  X(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, 601)                             \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                 \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)            \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)               \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708)           \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                   \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                  \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                  \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)             \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713)              \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714)         \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                 \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                \
  X(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750)                  \
  X(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, 751)                          \
  X(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 752)                          \
  X(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, 753)                          \
  X(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, 758)                          \
  X(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                              \
  X(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                                 \
  X(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                              \
  X(CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                                   \
  X(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                                  \
  X(CUDNN_ATTR_TENSOR_STRIDES, 903)                                     \
  X(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                                   \
  X(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907)                                  \
  X(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 908)                                 \
  X(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                           \
  X(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                        \
  X(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                            \
  X(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1301)                               \
  X(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                             \
  X(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, 1305)                              \
  X(CUDNN_ATTR_MATMUL_COMP_TYPE, 1500)                                  \
  X(CUDNN_ATTR_OPERATION_MATMUL_ADESC, 1520)                            \
  X(CUDNN_ATTR_OPERATION_MATMUL_BDESC, 1521)                            \
  X(CUDNN_ATTR_OPERATION_MATMUL_CDESC, 1522)                            \
  X(CUDNN_ATTR_OPERATION_MATMUL_DESC, 1523)                             \
  X(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, 1525)             \
  X(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, 1526)             \
  X(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, 1527)             \
  X(CUDNN_ATTR_REDUCTION_OPERATOR, 1600)                                \
  X(CUDNN_ATTR_REDUCTION_COMP_TYPE, 1601)                               \
  X(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, 1610)                         \
  X(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, 1611)                         \
  X(CUDNN_ATTR_OPERATION_REDUCTION_DESC, 1612)                          \
  X(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, 2200)                           \
  X(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, 2201)
GPURUN_CUDNN_CONSTANTS(GPURUN_DECLARE_CONSTANT)

#define GPURUN_CUDNN_FUNCTIONS(X)                                                              \
  X(cudnnGetVersion, std::size_t, ())                                                          \
  X(cudnnGetCudartVersion, std::size_t, ())                                                    \
  X(cudnnGetErrorString, const char*, (int))                                                   \
  X(cudnnGetLastErrorString, void, (char*, std::size_t))                                       \
  X(cudnnCreate, int, (DnnHandle*))                                                            \
  X(cudnnDestroy, int, (DnnHandle))                                                            \
  X(cudnnSetStream, int, (DnnHandle, StreamHandle))                                            \
  X(cudnnBackendCreateDescriptor, int, (int, DnnDescriptorHandle*))                            \
  X(cudnnBackendDestroyDescriptor, int, (DnnDescriptorHandle))                                 \
  X(cudnnBackendFinalize, int, (DnnDescriptorHandle))                                          \
  X(cudnnBackendSetAttribute, int, (DnnDescriptorHandle, int, int, std::int64_t, const void*)) \
  X(cudnnBackendGetAttribute, int,                                                             \
    (DnnDescriptorHandle, int, int, std::int64_t, std::int64_t*, void*))                       \
  X(cudnnBackendExecute, int, (DnnHandle, DnnDescriptorHandle, DnnDescriptorHandle))

/// With some of its parts missing, cuDNN loads, and then aborts the process at its first call. So
/// a copy must pass the probe, in a child process, before a worker opens it.
struct CudnnApi {
  explicit CudnnApi(const std::string& path) {
    const SharedLibrary library(path);
    CudnnApi& table = *this;
    GPURUN_CUDNN_FUNCTIONS(GPURUN_REQUIRE_FUNCTION)
  }

  GPURUN_CUDNN_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
};

}  // namespace gpurun::cuda
