// cuBLASLt is column-major, where a row-major matrix reads as its transpose. So it is asked for
// c' = b' a', which needs no copying, and puts the bias along its rows, where its epilogue wants
// it.
#include "trainer/backend/cuda/cublas.h"

#include <fmt/core.h>

#include <memory>

#include "trainer/core/units.h"

namespace gpurun::cuda {
namespace {

struct Plan {
  Held<LtMatmulHandle> matmul;
  Held<LtLayoutHandle> first, second, result;
  LtHeuristic choice{};
};

}  // namespace

Cublas::Cublas(const CudaOptions& options, const Stream& stream)
    : api_(options.cublas), stream_(stream), tf32_(options.tf32) {
  LtHandle handle = nullptr;
  const int status = api_.cublasLtCreate(&handle);
  if (status == kCUBLAS_STATUS_NOT_INITIALIZED || status == kCUBLAS_STATUS_ALLOC_FAILED) {
    // Both mostly mean that another process holds the memory.
    throw Error(Diagnosis{
        .fault = Fault::device_fault,
        .cause = fmt::format("cuBLASLt could not start ({}) with {} free on the GPU",
                             api_.cublasLtGetStatusName(status), format_bytes(free_device_bytes())),
        .remedy = "end what else uses the GPU"});
  }
  check(status, "cublasLtCreate");
  handle_ = {handle, {api_.cublasLtDestroy}};
}

void Cublas::check(int status, const char* call) const {
  if (status == kCUBLAS_STATUS_SUCCESS) return;
  throw Error(
      Diagnosis{.fault = Fault::device_fault,
                .cause = fmt::format("{} failed with {}", call, api_.cublasLtGetStatusName(status)),
                .remedy = "run `gpurun doctor`"});
}

/// The layout of a row-major [lines, columns], which is stored as [columns, lines] if transposed.
Held<LtLayoutHandle> Cublas::layout(const kernel::Reals& matrix, std::int64_t lines,
                                    std::int64_t columns, bool transposed) const {
  const std::int64_t contiguous = transposed ? lines : columns;
  const std::int64_t strided = transposed ? columns : lines;
  LtLayoutHandle handle = nullptr;
  check(api_.cublasLtMatrixLayoutCreate(&handle, matrix.bf16 != 0 ? kCUDA_R_16BF : kCUDA_R_32F,
                                        static_cast<std::uint64_t>(contiguous),
                                        static_cast<std::uint64_t>(strided), contiguous),
        "cublasLtMatrixLayoutCreate");
  return {handle, {api_.cublasLtMatrixLayoutDestroy}};
}

Held<LtMatmulHandle> Cublas::describe(const op::Matmul& o, const MatmulOperands& operands) const {
  const bool tf32 = tf32_ && operands.a.bf16 == 0;
  LtMatmulHandle handle = nullptr;
  check(api_.cublasLtMatmulDescCreate(
            &handle, tf32 ? kCUBLAS_COMPUTE_32F_FAST_TF32 : kCUBLAS_COMPUTE_32F, kCUDA_R_32F),
        "cublasLtMatmulDescCreate");
  Held<LtMatmulHandle> matmul(handle, {api_.cublasLtMatmulDescDestroy});
  const auto set = [&]<typename Value>(int attribute, Value value) {
    check(api_.cublasLtMatmulDescSetAttribute(handle, attribute, static_cast<const void*>(&value),
                                              sizeof(Value)),
          "cublasLtMatmulDescSetAttribute");
  };
  set(kCUBLASLT_MATMUL_DESC_TRANSA, o.transpose_b ? kCUBLAS_OP_T : kCUBLAS_OP_N);
  set(kCUBLASLT_MATMUL_DESC_TRANSB, o.transpose_a ? kCUBLAS_OP_T : kCUBLAS_OP_N);
  if (operands.bias) {
    set(kCUBLASLT_MATMUL_DESC_EPILOGUE,
        o.relu ? kCUBLASLT_EPILOGUE_RELU_BIAS : kCUBLASLT_EPILOGUE_BIAS);
    set(kCUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias.data);
  } else if (o.relu) {
    set(kCUBLASLT_MATMUL_DESC_EPILOGUE, kCUBLASLT_EPILOGUE_RELU);
  }
  return matmul;
}

Held<LtPreferenceHandle> Cublas::prefer(const MatmulOperands& operands, std::uint64_t room) const {
  LtPreferenceHandle handle = nullptr;
  check(api_.cublasLtMatmulPreferenceCreate(&handle), "cublasLtMatmulPreferenceCreate");
  Held<LtPreferenceHandle> preference(handle, {api_.cublasLtMatmulPreferenceDestroy});
  const auto set = [&]<typename Value>(int attribute, Value value) {
    check(api_.cublasLtMatmulPreferenceSetAttribute(handle, attribute, &value, sizeof value),
          "cublasLtMatmulPreferenceSetAttribute");
  };
  set(kCUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, room);
  if (operands.b.bf16 != 0) {
    // The library's first factor is b, which may be weights.
    set(kCUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, std::uint32_t{kAlignment / 2});
  }
  if (operands.c.bf16 != 0) {
    // Its other ways to add up slices of k round each to the result's type.
    set(kCUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{kCUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return preference;
}

std::optional<Task> Cublas::plan(const op::Matmul& o, const MatmulOperands& operands,
                                 const DeviceMemory& workspace) const {
  const auto plan =
      std::make_shared<Plan>(Plan{.matmul = describe(o, operands),
                                  .first = layout(operands.b, o.k, o.n, o.transpose_b),
                                  .second = layout(operands.a, o.m, o.k, o.transpose_a),
                                  .result = layout(operands.c, o.m, o.n, false)});
  const auto room = static_cast<std::uint64_t>(workspace.size());
  const Held<LtPreferenceHandle> preference = prefer(operands, room);

  int found = 0;
  const int status = api_.cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), plan->matmul.get(), plan->first.get(), plan->second.get(), plan->result.get(),
      plan->result.get(), preference.get(), 1, &plan->choice, &found);
  if (status != kCUBLAS_STATUS_SUCCESS || found == 0) return std::nullopt;

  return [this, plan, operands, room, scratch = workspace.pointer(),
          beta = o.accumulate ? 1.0F : 0.0F] {
    const float alpha = 1;
    check(api_.cublasLtMatmul(handle_.get(), plan->matmul.get(), &alpha, operands.b.data,
                              plan->first.get(), operands.a.data, plan->second.get(), &beta,
                              operands.c.data, plan->result.get(), operands.c.data,
                              plan->result.get(), &plan->choice.algorithm, scratch, room,
                              stream_.get()),
          "cublasLtMatmul");
  };
}

}  // namespace gpurun::cuda
