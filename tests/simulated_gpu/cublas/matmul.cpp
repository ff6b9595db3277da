#include "tests/simulated_gpu/cublas/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace gpurun::simulated {
namespace {

constexpr std::array kSimulatedEpilogues = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU,
                                            CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS};

std::string shape(std::int64_t rows, std::int64_t columns) {
  return std::to_string(rows) + " x " + std::to_string(columns);
}

float activate(std::uint32_t epilogue, float x) {
  // Nothing promises that a NaN gets through, so it does not.
  return (epilogue & CUBLASLT_EPILOGUE_RELU) != 0 ? std::fmax(x, 0.0F) : x;
}

}  // namespace

Operand Layout::operand(bool transposed) const {
  const Element element = type == CUDA_R_16BF ? Element::bfloat16 : Element::float32;
  if (transposed) return {element, {rows, columns}, {1, leading}};
  return {element, {columns, rows}, {leading, 1}};
}

std::size_t Layout::stride_bytes() const { return stride * (type == CUDA_R_16BF ? 2 : 4); }

std::string Matmul::contradiction() const {
  for (const auto& [name, layout] : {std::pair{"A", a}, {"B", b}, {"C", c}, {"D", d}}) {
    if (layout.rows <= 0 || layout.columns <= 0) return name + std::string(" is empty");
    if (layout.leading < layout.rows) {
      return std::string("the leading dimension of ") + name + " is " +
             std::to_string(layout.leading) + ", less than its " + std::to_string(layout.rows) +
             " rows";
    }
    if (layout.unsimulated >= 0)
      return "attribute " + std::to_string(layout.unsimulated) + " of a layout is not simulated";
    if (layout.batch < 1 || layout.batch != d.batch)
      return std::string("the batch count of ") + name + " is not D's, or not positive";
    if (layout.stride < 0) return std::string("the batch stride of ") + name + " is negative";
  }
  // The real library would also take results that are interleaved.
  if (d.batch > 1 && d.stride_bytes() < d.operand().bytes()) return "the matrices of D overlap";
  for (const std::int32_t operation : {operation_a, operation_b}) {
    if (operation < CUBLAS_OP_N || operation > CUBLAS_OP_C)
      return "a transposition is no cublasOperation_t";
  }
  const auto left = a.operand(operation_a != CUBLAS_OP_N).sizes;   // [k, m]
  const auto right = b.operand(operation_b != CUBLAS_OP_N).sizes;  // [n, k]
  if (left[0] != right[1] || left[1] != d.rows || right[0] != d.columns) {
    return "op(A) is " + shape(left[1], left[0]) + " and op(B) is " + shape(right[1], right[0]) +
           ", but D is " + shape(d.rows, d.columns);
  }
  if (c.rows != d.rows || c.columns != d.columns || c.type != d.type)
    return "C and D differ in shape or type";
  if (std::ranges::count(kSimulatedEpilogues, epilogue) == 0) {
    return "epilogue " + std::to_string(epilogue) + " is unknown or not simulated";
  }
  return "";
}

bool Matmul::supported(int major) const {
  if (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC &&
      compute != CUBLAS_COMPUTE_32F_FAST_TF32) {
    return false;
  }
  // No document gives a limit, but longer batches are known to have been refused.
  if (d.batch > 65535) return false;
  if (scale != CUDA_R_32F || a.type != b.type) return false;
  if (a.type == CUDA_R_32F) return d.type == CUDA_R_32F;
  return a.type == CUDA_R_16BF && major >= 8 && compute != CUBLAS_COMPUTE_32F_FAST_TF32 &&
         (d.type == CUDA_R_16BF || d.type == CUDA_R_32F);
}

std::uint64_t Matmul::fingerprint() const {
  std::uint64_t hash = 0xcbf29ce484222325U;
  const auto mix = [&](auto... values) {
    ((hash = (hash ^ static_cast<std::uint64_t>(values)) * 0x100000001b3U), ...);
  };
  for (const Layout& layout : {a, b, c, d})
    mix(layout.type, layout.rows, layout.columns, layout.leading);
  if (d.batch > 1) mix(d.batch, a.stride, b.stride, c.stride, d.stride);
  mix(compute, scale, operation_a, operation_b, epilogue);
  return hash;
}

Operand Matmul::bias() const {
  const std::int64_t length = (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? d.rows : 0;
  return {d.operand().element, {length}, {1}};
}

MatmulMemory Matmul::within_batch(const MatmulMemory& first, std::int32_t index) const {
  const auto in = [&](const Layout& layout, const void* start) -> const void* {
    return start ? static_cast<const char*>(start) + index * layout.stride_bytes() : nullptr;
  };
  return {in(a, first.a), in(b, first.b), in(c, first.c),
          static_cast<char*>(first.d) + index * d.stride_bytes(), first.bias};
}

void Matmul::run(float alpha, float beta, bool tf32, bool wrong, std::size_t first_term,
                 const MatmulMemory& memory) const {
  if (!wrong && a.operand().is_blank(memory.a) && b.operand().is_blank(memory.b) &&
      d.operand().is_blank(memory.d) && (memory.c == nullptr || memory.c == memory.d) &&
      bias().is_blank(memory.bias)) {
    return;
  }
  std::vector<float> left = a.operand(operation_a != CUBLAS_OP_N).read(memory.a);   // [k, m]
  std::vector<float> right = b.operand(operation_b == CUBLAS_OP_N).read(memory.b);  // [k, n]
  if (tf32) {
    round_to_tf32(left);
    round_to_tf32(right);
  }
  const std::size_t m = d.rows;
  const std::size_t n = d.columns;
  const std::size_t k = left.size() / m;
  const std::vector<float> old = memory.c ? c.operand().read(memory.c) : std::vector<float>();
  const std::vector<float> offsets =
      (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? bias().read(memory.bias) : std::vector<float>();

  std::vector<float> result(n * m);
  for (std::size_t j = 0; j < n; ++j) {
    const auto column = std::span(result).subspan(j * m, m);
    for (std::size_t term = 0, l = first_term % k; term < k; ++term, l = l + 1 < k ? l + 1 : 0)
      add_multiple(column, right[l * n + j], &left[l * m]);
    for (float& value : column) value *= alpha;
    if (!old.empty()) add_multiple(column, beta, &old[j * m]);
    if (!offsets.empty()) add_multiple(column, 1, offsets.data());
  }
  for (float& value : result) value = activate(epilogue, value) + (wrong ? 1.0F : 0.0F);
  d.operand().write(result, memory.d);
}

}  // namespace gpurun::simulated
