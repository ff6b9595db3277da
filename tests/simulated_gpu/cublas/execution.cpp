// The calls of cuBLASLt that need a GPU.
#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/simulated_gpu/cublas/descriptors.h"
#include "tests/simulated_gpu/driver/clock.h"
#include "tests/simulated_gpu/libraries/library.h"

using namespace gpurun::simulated;

namespace {

constexpr std::size_t kHandleBytes = 8 << 20;
constexpr std::uint32_t kFullAlignment = 256;

struct LtHandle {
  const Card* card;
};

/// What a cublasLtMatmulAlgo_t holds: the product that it was chosen for, and what it relies on.
struct Algorithm {
  std::uint64_t fingerprint = 0;
  std::uint64_t workspace = 0;
  std::array<std::uint32_t, 5> alignments{};  // Of A, B, C, D and the bias.
  std::int32_t id = 0;                        // Each adds up in another order.
  bool tensor_cores = false;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

std::uint64_t flags_of(const Algorithm& algorithm) {
  return CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F |
         (algorithm.tensor_cores ? CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA
                                 : CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA);
}

/// A product that the card can compute, or the status that says why not.
struct Problem {
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  Matmul matmul;
  void* bias = nullptr;
};

Problem pose(const char* call, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
             const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  const auto invalid = [&](const std::string& rule) {
    return Problem{refuse(CUBLAS_STATUS_INVALID_VALUE, call, rule)};
  };
  const auto owner = Handles<LtHandle>::find(handle);
  if (!owner) return {refuse(CUBLAS_STATUS_NOT_INITIALIZED, call, "the handle is not a live one")};
  const Card& card = *owner->card;
  if (!current_card() || current_card()->index != card.index) {
    return invalid("the context of the handle's card is not current");
  }
  const auto descriptor = Handles<MatmulDescriptor>::find(operation);
  if (!descriptor) return invalid("the operation's descriptor is not a live one");
  if (descriptor->unsimulated >= 0) {
    return invalid("attribute " + std::to_string(descriptor->unsimulated) + " is not simulated");
  }
  Matmul matmul = descriptor->matmul;
  const std::array places = {&matmul.a, &matmul.b, &matmul.c, &matmul.d};
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto layout = Handles<Layout>::find(layouts[i]);
    if (!layout) return invalid("a layout is not a live one");
    *places[i] = *layout;
  }
  if (const std::string rule = matmul.contradiction(); !rule.empty()) return invalid(rule);
  if (!has_code_for(card)) return {CUBLAS_STATUS_ARCH_MISMATCH};
  if (!matmul.supported(card.major) ||
      (has_fault("cublas-no-epilogue") && matmul.epilogue != CUBLASLT_EPILOGUE_DEFAULT)) {
    return {CUBLAS_STATUS_NOT_SUPPORTED};
  }
  if (has_fault("cublas-no-odd-sizes") && matmul.d.rows % 2 != 0)
    return {CUBLAS_STATUS_NOT_SUPPORTED};
  return {.matmul = matmul, .bias = descriptor->bias};
}

/// Two with tensor cores, where the product can have them, and two without; but for a small result
/// those without come first. Each relies on all that the preference promises, and takes workspace
/// if there is any.
std::vector<Algorithm> algorithms_for(const Problem& problem, const MatmulPreference& preference) {
  const Matmul& matmul = problem.matmul;
  Algorithm algorithm{
      .fingerprint = matmul.fingerprint(),
      .workspace = std::min<std::uint64_t>(preference.workspace, 2 * matmul.d.bytes())};
  std::ranges::copy(preference.alignments, algorithm.alignments.begin());
  algorithm.alignments[4] =
      1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(problem.bias) | kFullAlignment);
  const bool reduced =
      matmul.compute == CUBLAS_COMPUTE_32F_FAST_TF32 || matmul.a.type == CUDA_R_16BF;
  const bool has_tensor_cores =
      reduced && current_card()->major >= 8 && !has_fault("cublas-no-tensor-cores");
  const bool small = matmul.d.rows < 4;
  std::vector<Algorithm> algorithms;
  for (const std::int32_t id : small ? std::vector{0, 1, 2, 3, 4, 5} : std::vector{4, 5, 0, 1}) {
    algorithm.id = id;
    algorithm.tensor_cores = id >= 4;
    if ((algorithm.tensor_cores && !has_tensor_cores) ||
        (flags_of(algorithm) & ~preference.implementations) != 0)
      continue;
    algorithms.push_back(algorithm);
  }
  return algorithms;
}

Algorithm read(const cublasLtMatmulAlgo_t* chosen) {
  Algorithm algorithm;
  std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof algorithm);
  return algorithm;
}

template <typename Value>
cublasStatus_t give(const char* call, Value value, void* to, std::size_t room,
                    std::size_t* written) {
  if (!to || room != sizeof value)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, call, "the attribute has another size");
  std::memcpy(to, &value, sizeof value);
  if (written) *written = sizeof value;
  return CUBLAS_STATUS_SUCCESS;
}

enum Place { a, b, c, d, bias, workspace };
using Extents = std::array<Extent, 6>;

/// The rule that the pointers break, if any. An extent that is not used has no bytes.
std::string misplacement(const Matmul& matmul, const Algorithm& algorithm, const Extents& extents) {
  static constexpr std::array kNames = {"A", "B", "C", "D", "the bias", "the workspace"};
  const bool in_place = extents[c].start == extents[d].start;
  if (in_place && matmul.c != matmul.d) return "C is D, but their layouts differ";
  for (const Place place : {a, b, c, d, bias, workspace}) {
    const Extent& extent = extents[place];
    const std::string name = kNames[place];
    if (extent.bytes == 0) continue;
    if (!is_device_memory(extent.start, extent.bytes)) {
      return name + " (" + std::to_string(extent.bytes) +
             " bytes) is not within an allocation of the card";
    }
    const std::uint32_t alignment =
        place == workspace ? kFullAlignment : algorithm.alignments[place];
    if (!extent.aligned(alignment))
      return name + " is not aligned to " + std::to_string(alignment) + " bytes";
  }
  for (const Place place : {a, b, c, d, bias}) {
    const Extent& extent = extents[place];
    const std::string name = kNames[place];
    if (extent.overlaps(extents[workspace])) return name + " overlaps the workspace";
    if (place != d && !(place == c && in_place) && extent.overlaps(extents[d]))
      return name + " overlaps D";
  }
  return "";
}

Work work_of(const Matmul& matmul, const Algorithm& algorithm, float alpha, float beta,
             const Extents& extents) {
  return [=] {
    const auto reach = [&](Place place) {
      const Extent& extent = extents[place];
      return extent.bytes == 0 ? nullptr : device_bytes(extent.start, extent.bytes);
    };
    const bool bf16 = matmul.a.type == CUDA_R_16BF;
    const bool tf32 = algorithm.tensor_cores && !bf16;
    if (tf32) tally("cublasLtMatmul:tf32");
    if (bf16) tally("cublasLtMatmul:bf16");
    scribble(reach(workspace), extents[workspace].bytes);
    const MatmulMemory memory{reach(a), reach(b), reach(c), reach(d), reach(bias)};
    for (std::int32_t i = 0; i < matmul.d.batch; ++i) {
      matmul.run(alpha, beta, tf32, miscalculates(*current_card(), tf32, bf16), algorithm.id % 4,
                 matmul.within_batch(memory, i));
    }
    spend_time(std::to_string(algorithm.fingerprint) + ":" + std::to_string(algorithm.id),
               static_cast<double>(matmul.a.operand().count() * matmul.d.columns * matmul.d.batch),
               algorithm.tensor_cores);
    return Progress::done;
  };
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (!handle) return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__, "the result's address is null");
  // The real library would quietly take the first card.
  if (!current_card())
    return refuse(CUBLAS_STATUS_NOT_INITIALIZED, __func__, "no context is current");
  if (has_fault("cublas-fails") || !driver_suffices() || charge(kHandleBytes) != CUDA_SUCCESS) {
    log_error(__func__, "Failed to initialize CUDA (simulated)");
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  Handles<LtHandle>::add({current_card()}, handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const auto owner = Handles<LtHandle>::remove(handle);
  if (!owner)
    return refuse(CUBLAS_STATUS_NOT_INITIALIZED, __func__, "the handle is not a live one");
  refund(*owner->card, kHandleBytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a_layout,
    cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t c_layout,
    cublasLtMatrixLayout_t d_layout, cublasLtMatmulPreference_t wishes, int requested,
    cublasLtMatmulHeuristicResult_t results[], int* returned) {
  const auto preference = Handles<MatmulPreference>::find(wishes);
  if (!preference || requested < 1 || !results || !returned) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__,
                  "it needs a live preference and room for a result");
  }
  *returned = 0;
  std::fill_n(results, requested,
              cublasLtMatmulHeuristicResult_t{.state = CUBLAS_STATUS_NOT_INITIALIZED});
  const Problem problem =
      pose(__func__, handle, operation, {a_layout, b_layout, c_layout, d_layout});
  if (problem.status != CUBLAS_STATUS_SUCCESS || has_fault("cublas-no-algorithm"))
    return problem.status;
  for (const Algorithm& algorithm : algorithms_for(problem, *preference)) {
    if (*returned == requested) break;
    cublasLtMatmulHeuristicResult_t& result = results[(*returned)++];
    result = {
        .workspaceSize = algorithm.workspace, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    std::memcpy(&result.algo, &algorithm, sizeof algorithm);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                 cublasLtMatmulAlgoCapAttributes_t attribute,
                                                 void* value, std::size_t room,
                                                 std::size_t* written) {
  if (!algorithm || attribute != CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__, "only an algorithm's flags are simulated");
  return give(__func__, flags_of(read(algorithm)), value, room, written);
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void* value, std::size_t room,
                                                    std::size_t* written) {
  if (!algorithm || attribute > CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, __func__, "there is no such algorithm or attribute");
  if (attribute >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID)
    return give(__func__, std::uint16_t{0}, value, room, written);
  const std::int32_t usual = attribute == CUBLASLT_ALGO_CONFIG_SPLITK_NUM ? 1 : 0;
  return give(__func__, attribute == CUBLASLT_ALGO_CONFIG_ID ? read(algorithm).id : usual, value,
              room, written);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a_data,
                              cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* scratch, std::size_t scratch_bytes, cudaStream_t stream) {
  const auto invalid = [call = __func__](const std::string& rule) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, call, rule);
  };
  const Problem problem =
      pose(__func__, handle, operation, {a_layout, b_layout, c_layout, d_layout});
  if (problem.status != CUBLAS_STATUS_SUCCESS) return problem.status;
  if (has_fault("cublas-no-algorithm")) return CUBLAS_STATUS_NOT_SUPPORTED;
  const Matmul& matmul = problem.matmul;
  if (has_fault("bf16-fails") && matmul.a.type == CUDA_R_16BF) {
    log_error(__func__, "The kernel could not be launched (simulated)");
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  const Algorithm algorithm =
      chosen ? read(chosen) : algorithms_for(problem, {.workspace = scratch_bytes}).front();
  if (algorithm.fingerprint != matmul.fingerprint())
    return invalid("the algorithm was not chosen for these descriptors");
  if (scratch_bytes < algorithm.workspace) {
    return invalid("the algorithm needs a workspace of " + std::to_string(algorithm.workspace) +
                   " bytes");
  }
  if (!alpha || !beta || is_device_memory(alpha, 1) || is_device_memory(beta, 1)) {
    return invalid("alpha and beta must be in host memory");
  }
  const float old_weight = *static_cast<const float*>(beta);
  Extents extents = {{{a_data, matmul.a.bytes()},
                      {b_data, matmul.b.bytes()},
                      {c_data, old_weight == 0 ? 0 : matmul.c.bytes()},
                      {d_data, matmul.d.bytes()},
                      {problem.bias, matmul.bias().bytes()},
                      {scratch, scratch_bytes}}};
  if (const std::string rule = misplacement(matmul, algorithm, extents); !rule.empty())
    return invalid(rule);
  extents[workspace].bytes = algorithm.workspace;
  const Work work =
      work_of(matmul, algorithm, *static_cast<const float*>(alpha), old_weight, extents);
  return enqueue(stream, __func__, work) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                         : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
