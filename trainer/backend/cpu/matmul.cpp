#include "trainer/backend/cpu/onednn.h"

namespace gpurun::cpu {

Task make_task(const op::Matmul& o, const Binding& binding) {
  using Tag = dnnl::memory::format_tag;
  const Layout a = floats({o.m, o.k}, o.transpose_a ? Tag::ba : Tag::ab);
  const Layout b = floats({o.k, o.n}, o.transpose_b ? Tag::ba : Tag::ab);
  const Layout bias = o.bias ? floats({1, o.n}, Tag::ab) : Layout();
  const Layout c = floats({o.m, o.n}, Tag::ab);
  return bind_primitive(plan_matmul(a, b, bias, c, {.relu = o.relu, .accumulate = o.accumulate}),
                        {{DNNL_ARG_SRC, a, binding.at(o.a)},
                         {DNNL_ARG_WEIGHTS, b, binding.at(o.b)},
                         {DNNL_ARG_BIAS, bias, binding.at(o.bias)},
                         {DNNL_ARG_DST, c, binding.at(o.c)}},
                        binding.workspace);
}

}  // namespace gpurun::cpu
