// cuBLASLt is column-major, where a row-major matrix reads as its transpose. So it is asked for
// c' = b' a', which needs no copying, and puts the bias along its rows, where its epilogue wants
// it.
#include "trainer/backend/cuda/cublas.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/core/units.h"

namespace gpurun::cuda {
namespace {

constexpr int kErrorLevel = 1;
constexpr int kMostSuggestions = 4;

/// The library explains a failure only to its logger.
std::string& last_complaint() {
  thread_local std::string complaint;
  return complaint;
}

void hear(int level, const char* /*function*/, const char* message) {
  if (level == kErrorLevel) last_complaint() = message;
}

void listen_to(const CublasApi& api) {
  api.cublasLtLoggerSetCallback(hear);
  if (std::getenv("CUBLASLT_LOG_LEVEL") != nullptr || std::getenv("CUBLASLT_LOG_MASK") != nullptr)
    return;
  api.cublasLtLoggerSetFile(stderr);  // It would print to standard output.
  api.cublasLtLoggerSetLevel(kErrorLevel);
}

}  // namespace

/// A matmul as the library is told of it.
struct Cublas::Problem {
  UniqueHandle<LtMatmulHandle> matmul;
  UniqueHandle<LtLayoutHandle> first, second, result;
  MatmulOperands operands;
  float beta;
  void* workspace;
  std::uint64_t room;
};

Cublas::Cublas(const CudaOptions& options, const Stream& stream)
    : api_(options.cublas), stream_(stream), tf32_(options.tf32) {
  listen_to(api_);
  LtHandle handle = nullptr;
  const int status = api_.cublasLtCreate(&handle);
  if (status == kCUBLAS_STATUS_NOT_INITIALIZED || status == kCUBLAS_STATUS_ALLOC_FAILED) {
    // Both mostly mean that another process holds the memory.
    throw Error(
        {.fault = Fault::device_fault,
         .cause = fmt::format("cuBLASLt could not start ({}) with {} free on the GPU",
                              with_reason(api_.cublasLtGetStatusName(status), last_complaint()),
                              format_bytes(free_device_bytes())),
         .remedy = "end what else uses the GPU"});
  }
  check(status, "cublasLtCreate");
  handle_ = {handle, {api_.cublasLtDestroy}};
}

void Cublas::check(int status, const char* call) const {
  const std::string reason = std::exchange(last_complaint(), {});
  if (status != kCUBLAS_STATUS_SUCCESS)
    throw_library_error(call, api_.cublasLtGetStatusName(status), reason);
}

Library Cublas::library() const { return {"cuBLASLt", api_.cublasLtGetVersion()}; }

/// The layout of a row-major [lines, columns], which is stored as [columns, lines] if transposed.
UniqueHandle<LtLayoutHandle> Cublas::layout(const kernel::Reals& matrix, std::int64_t lines,
                                            std::int64_t columns, bool transposed,
                                            std::int32_t batch) const {
  const std::int64_t contiguous = transposed ? lines : columns;
  const std::int64_t strided = transposed ? columns : lines;
  LtLayoutHandle handle = nullptr;
  check(api_.cublasLtMatrixLayoutCreate(&handle, matrix.bf16 != 0 ? kCUDA_R_16BF : kCUDA_R_32F,
                                        static_cast<std::uint64_t>(contiguous),
                                        static_cast<std::uint64_t>(strided), contiguous),
        "cublasLtMatrixLayoutCreate");
  UniqueHandle<LtLayoutHandle> made(handle, {api_.cublasLtMatrixLayoutDestroy});
  const auto set = [&]<typename Value>(int attribute, Value value) {
    check(api_.cublasLtMatrixLayoutSetAttribute(handle, attribute, &value, sizeof value),
          "cublasLtMatrixLayoutSetAttribute");
  };
  if (batch > 1) {
    set(kCUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set(kCUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, lines * columns);
  }
  return made;
}

UniqueHandle<LtMatmulHandle> Cublas::describe(const op::Matmul& o,
                                              const MatmulOperands& operands) const {
  const bool tf32 = tf32_ && operands.a.bf16 == 0;
  LtMatmulHandle handle = nullptr;
  check(api_.cublasLtMatmulDescCreate(
            &handle, tf32 ? kCUBLAS_COMPUTE_32F_FAST_TF32 : kCUBLAS_COMPUTE_32F, kCUDA_R_32F),
        "cublasLtMatmulDescCreate");
  UniqueHandle<LtMatmulHandle> matmul(handle, {api_.cublasLtMatmulDescDestroy});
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

UniqueHandle<LtPreferenceHandle> Cublas::prefer(const MatmulOperands& operands, std::uint64_t room,
                                                bool tensor_cores) const {
  LtPreferenceHandle handle = nullptr;
  check(api_.cublasLtMatmulPreferenceCreate(&handle), "cublasLtMatmulPreferenceCreate");
  UniqueHandle<LtPreferenceHandle> preference(handle, {api_.cublasLtMatmulPreferenceDestroy});
  const auto set = [&]<typename Value>(int attribute, Value value) {
    check(api_.cublasLtMatmulPreferenceSetAttribute(handle, attribute, &value, sizeof value),
          "cublasLtMatmulPreferenceSetAttribute");
  };
  set(kCUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, room);
  if (tensor_cores)
    set(kCUBLASLT_MATMUL_PREF_IMPL_MASK, ~std::uint64_t{kCUBLASLT_NUMERICAL_IMPL_FLAGS_FMA});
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

std::string Cublas::name_of(const LtAlgorithm& algorithm) const {
  std::string name;
  const auto add = [&]<typename Value>(const char* word, int attribute, Value usual) {
    Value value{};
    std::size_t written = 0;
    check(api_.cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof value,
                                                    &written),
          "cublasLtMatmulAlgoConfigGetAttribute");
    if (value != usual) name += fmt::format("{}{} {}", name.empty() ? "" : " ", word, value);
  };
  add("algorithm", kCUBLASLT_ALGO_CONFIG_ID, std::int32_t{-1});
  add("tile", kCUBLASLT_ALGO_CONFIG_TILE_ID, std::uint32_t{0});
  add("stages", kCUBLASLT_ALGO_CONFIG_STAGES_ID, std::uint32_t{0});
  add("split", kCUBLASLT_ALGO_CONFIG_SPLITK_NUM, std::int32_t{1});
  add("reduction", kCUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, std::uint32_t{0});
  add("swizzle", kCUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, std::uint32_t{0});
  add("option", kCUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, std::uint32_t{0});
  add("inner", kCUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, std::uint16_t{0});
  add("cluster", kCUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, std::uint16_t{0});
  return name;
}

bool Cublas::uses_tensor_cores(const LtAlgorithm& algorithm) const {
  std::uint64_t flags = 0;
  std::size_t written = 0;
  check(api_.cublasLtMatmulAlgoCapGetAttribute(&algorithm, kCUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
                                               &flags, sizeof flags, &written),
        "cublasLtMatmulAlgoCapGetAttribute");
  return (flags & kCUBLASLT_NUMERICAL_IMPL_FLAGS_OP_TYPE_MASK) > kCUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
}

void Cublas::multiply(const Problem& p, const LtAlgorithm& algorithm) const {
  const float alpha = 1;
  check(api_.cublasLtMatmul(handle_.get(), p.matmul.get(), &alpha, p.operands.b.data, p.first.get(),
                            p.operands.a.data, p.second.get(), &p.beta, p.operands.c.data,
                            p.result.get(), p.operands.c.data, p.result.get(), &algorithm,
                            p.workspace, p.room, stream_.get()),
        "cublasLtMatmul");
}

void Cublas::suggest(const std::shared_ptr<const Problem>& problem, bool tensor_cores,
                     std::vector<Algorithm>& algorithms) const {
  const Problem& p = *problem;
  const UniqueHandle<LtPreferenceHandle> preference = prefer(p.operands, p.room, tensor_cores);
  std::vector<LtHeuristic> results(kMostSuggestions);
  int found = 0;
  check(api_.cublasLtMatmulAlgoGetHeuristic(
            handle_.get(), p.matmul.get(), p.first.get(), p.second.get(), p.result.get(),
            p.result.get(), preference.get(), kMostSuggestions, results.data(), &found),
        "cublasLtMatmulAlgoGetHeuristic");
  results.resize(static_cast<std::size_t>(found));
  for (const LtHeuristic& result : results) {
    if (result.state != kCUBLAS_STATUS_SUCCESS) continue;
    const PlannedAlgorithm plan{
        .task = [this, problem, result] { multiply(*problem, result.algorithm); },
        .workspace_bytes = static_cast<std::int64_t>(result.workspace_bytes)};
    algorithms.push_back({.name = name_of(result.algorithm),
                          .tensor_cores = uses_tensor_cores(result.algorithm),
                          .plan = [plan] { return PlannedAlgorithm(plan); }});
  }
}

Candidates Cublas::list(const op::Matmul& o, const MatmulOperands& operands, void* workspace,
                        std::int64_t room) const {
  return collect([&](std::vector<Algorithm>& algorithms) {
    const auto problem = std::make_shared<const Problem>(
        Problem{.matmul = describe(o, operands),
                .first = layout(operands.b, o.k, o.n, o.transpose_b, operands.batch),
                .second = layout(operands.a, o.m, o.k, o.transpose_a, operands.batch),
                .result = layout(operands.c, o.m, o.n, false, operands.batch),
                .operands = operands,
                .beta = o.accumulate ? 1.0F : 0.0F,
                .workspace = workspace,
                .room = static_cast<std::uint64_t>(room)});
    suggest(problem, false, algorithms);
    const bool reduced = tf32_ || operands.a.bf16 != 0;
    if (reduced && std::ranges::none_of(algorithms, &Algorithm::tensor_cores))
      suggest(problem, true, algorithms);
  });
}

}  // namespace gpurun::cuda
