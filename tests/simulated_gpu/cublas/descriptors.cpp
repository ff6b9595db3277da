// The calls of cuBLASLt that work without a GPU.
#include "tests/simulated_gpu/cublas/descriptors.h"

#include <cstdio>
#include <cstring>

#include "tests/simulated_gpu/libraries/library.h"

using namespace gpurun::simulated;

namespace {

/// The size of each attribute's value, by its number; 0 where there is no such attribute.
constexpr std::array<std::size_t, 27> kMatmulAttributeBytes = {
    4, 4, 4, 4, 4, 4, 4, 4, 8, 0, 8, 8, 8, 8, 8, 4, 4, 8, 8, 8, 8, 8, 4, 8, 8, 1, 4};
constexpr std::array<std::size_t, 9> kLayoutAttributeBytes = {4, 4, 8, 8, 8, 4, 8, 8, 4};
constexpr std::array<std::size_t, 13> kPreferenceAttributeBytes = {4, 8, 0, 4, 0, 4, 4,
                                                                   4, 4, 4, 0, 0, 8};

template <typename Object, typename Handle>
cublasStatus_t create(const char* call, Handle* handle, Object object) {
  if (!handle) return refuse(CUBLAS_STATUS_INVALID_VALUE, call, "the result's address is null");
  Handles<Object>::add(object, handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object>
cublasStatus_t destroy(const char* call, const void* handle) {
  if (!handle || Handles<Object>::remove(handle)) return CUBLAS_STATUS_SUCCESS;
  return refuse(CUBLAS_STATUS_INVALID_VALUE, call, "the descriptor is not a live one");
}

bool fits(const char* call, std::span<const std::size_t> sizes, std::size_t attribute,
          const void* descriptor, const void* value, std::size_t bytes) {
  if (!descriptor) return refuse(false, call, "the descriptor is not a live one");
  if (value && bytes != 0 && attribute < sizes.size() && sizes[attribute] == bytes) return true;
  return refuse(false, call,
                "attribute " + std::to_string(attribute) + " does not take " +
                    (value ? std::to_string(bytes) + " bytes" : "a null pointer"));
}

/// Null for an attribute that is not simulated.
void* field(MatmulDescriptor& descriptor, cublasLtMatmulDescAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
      return &descriptor.matmul.compute;
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return &descriptor.matmul.scale;
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return &descriptor.matmul.operation_a;
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return &descriptor.matmul.operation_b;
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return &descriptor.matmul.epilogue;
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return static_cast<void*>(&descriptor.bias);
    default:
      return nullptr;
  }
}

struct Logger {
  cublasLtLoggerCallback_t callback = nullptr;
  std::FILE* file = stdout;
  int level = 0;
} logger;

}  // namespace

void gpurun::simulated::log_error(const char* call, const char* message) {
  if (logger.level < 1) return;
  if (logger.callback) logger.callback(1, call, message);
  std::fprintf(logger.file, "[cublasLt][Error][%s] %s\n", call, message);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
std::size_t cublasLtGetVersion() { return cuda_major() >= 13 ? 130100 : 120901; }

cublasStatus_t cublasLtLoggerSetCallback(cublasLtLoggerCallback_t callback) {
  logger.callback = callback;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtLoggerSetFile(std::FILE* file) {
  logger.file = file;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtLoggerSetLevel(int level) {
  logger.level = level;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
#define NAME(status) \
  case status:       \
    return #status
  switch (status) {
    NAME(CUBLAS_STATUS_SUCCESS);
    NAME(CUBLAS_STATUS_NOT_INITIALIZED);
    NAME(CUBLAS_STATUS_ALLOC_FAILED);
    NAME(CUBLAS_STATUS_INVALID_VALUE);
    NAME(CUBLAS_STATUS_ARCH_MISMATCH);
    NAME(CUBLAS_STATUS_MAPPING_ERROR);
    NAME(CUBLAS_STATUS_EXECUTION_FAILED);
    NAME(CUBLAS_STATUS_INTERNAL_ERROR);
    NAME(CUBLAS_STATUS_NOT_SUPPORTED);
    NAME(CUBLAS_STATUS_LICENSE_ERROR);
  }
#undef NAME
  return "unrecognized status";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(__func__, handle, MatmulDescriptor{.matmul = {.compute = compute, .scale = scale}});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return destroy<MatmulDescriptor>(__func__, handle);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  const auto descriptor = Handles<MatmulDescriptor>::find(handle);
  if (!fits(__func__, kMatmulAttributeBytes, attribute, descriptor.get(), value, bytes)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (void* const place = field(*descriptor, attribute)) {
    std::memcpy(place, value, bytes);
  } else {
    descriptor->unsimulated = attribute;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  return create(
      __func__, handle,
      Layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  const auto layout = Handles<Layout>::find(handle);
  if (!fits(__func__, kLayoutAttributeBytes, attribute, layout.get(), value, bytes))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) {
    std::memcpy(&layout->batch, value, bytes);
  } else if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) {
    std::memcpy(&layout->stride, value, bytes);
  } else {
    layout->unsimulated = attribute;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return destroy<Layout>(__func__, handle);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create(__func__, handle, MatmulPreference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<MatmulPreference>(__func__, handle);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  const auto preference = Handles<MatmulPreference>::find(handle);
  if (!fits(__func__, kPreferenceAttributeBytes, attribute, preference.get(), value, bytes)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // The other attributes rule out none of the stand-in's algorithms.
  if (attribute == CUBLASLT_MATMUL_PREF_IMPL_MASK) {
    std::memcpy(&preference->implementations, value, bytes);
  } else if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    std::memcpy(&preference->workspace, value, bytes);
  } else if (attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
             attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) {
    std::memcpy(&preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
                value, bytes);
  }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
