#include "trainer/backend/cpu/onednn.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <new>

#include "common/core/error.h"
#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {
namespace {

/// Each of oneDNN's levels holds the bits of the levels below it.
bool has([[maybe_unused]] dnnl_cpu_isa_t isa) {
#if defined(__x86_64__)
  const auto wanted = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & wanted) == wanted;
#else
  return false;
#endif
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet widest = [] {
    if (has(dnnl_cpu_isa_avx512_core)) return InstructionSet::avx512;
    return has(dnnl_cpu_isa_avx2) ? InstructionSet::avx2 : InstructionSet::baseline;
  }();
  return widest;
}

bool multiplies_bf16() { return has(dnnl_cpu_isa_avx512_core_bf16); }

void library_multiply(const op::Matmul& o, const Share& share, const float* a, const float* b,
                      float* c) {
  omp_set_num_threads(
      1);  // The thread pool divides the work, so oneDNN starts no threads of its own.
  const Index row = share.first_row;
  const Index column = share.first_filter;
  const dnnl_status_t status = dnnl_sgemm(
      o.transpose_a ? 'T' : 'N', o.transpose_b ? 'T' : 'N', share.end_row - row, share.filters, o.k,
      1.0F, a + (o.transpose_a ? row : row * o.k), o.transpose_a ? o.m : o.k,
      b + (o.transpose_b ? column * o.k : column), o.transpose_b ? o.k : o.n,
      o.accumulate ? 1.0F : 0.0F, c + row * o.n + column, o.n);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  ensure(status == dnnl_success, "oneDNN multiplies");
}

}  // namespace gpurun::cpu
