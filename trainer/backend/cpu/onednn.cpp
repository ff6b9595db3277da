#include "trainer/backend/cpu/onednn.h"

#include <unordered_map>

#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes(Finish finish) {
  dnnl::post_ops after;
  if (finish.accumulate) after.append_sum(1.0F);
#if DNNL_VERSION_MAJOR >= 3
  if (finish.relu) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0.0F, 0.0F);
#else
  if (finish.relu) after.append_eltwise(1.0F, dnnl::algorithm::eltwise_relu, 0.0F, 0.0F);
#endif
  dnnl::primitive_attr attr;
  attr.set_post_ops(after);
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attr;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet widest = [] {
#if defined(__x86_64__)
    // Each of oneDNN's levels holds the bits of the levels below it.
    const auto has = [level =
                          static_cast<unsigned>(dnnl::get_effective_cpu_isa())](dnnl::cpu_isa isa) {
      return (level & static_cast<unsigned>(isa)) == static_cast<unsigned>(isa);
    };
    if (has(dnnl::cpu_isa::avx512_core)) return InstructionSet::avx512;
    if (has(dnnl::cpu_isa::avx2)) return InstructionSet::avx2;
#endif
    return InstructionSet::baseline;
  }();
  return widest;
}

Layout floats(const dnnl::memory::dims& dims, dnnl::memory::format_tag tag) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

dnnl::matmul::primitive_desc plan_matmul(const Layout& a, const Layout& b, const Layout& bias,
                                         const Layout& c, Finish finish) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), a, b, bias, c, attributes(finish)};
#else
  return {dnnl::matmul::desc(a, b, bias, c), attributes(finish), engine()};
#endif
}

dnnl::convolution_forward::primitive_desc plan_convolution(const ConvolutionShape& s,
                                                           Finish finish) {
  constexpr auto kTraining = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), kTraining, kDirect,      s.x,         s.weights,         s.bias,
          s.y,      s.strides, s.pad_before, s.pad_after, attributes(finish)};
#else
  return {dnnl::convolution_forward::desc(kTraining, kDirect, s.x, s.weights, s.bias, s.y,
                                          s.strides, s.pad_before, s.pad_after),
          attributes(finish), engine()};
#endif
}

dnnl::convolution_backward_data::primitive_desc plan_convolution_backward(
    const ConvolutionShape& s) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(),      kDirect,     s.x,
          s.weights,     s.y,         s.strides,
          s.pad_before,  s.pad_after, plan_convolution(s, {}),
          attributes({})};
#else
  return {dnnl::convolution_backward_data::desc(kDirect, s.x, s.weights, s.y, s.strides,
                                                s.pad_before, s.pad_after),
          attributes({}), engine(), plan_convolution(s, {})};
#endif
}

dnnl::convolution_backward_weights::primitive_desc plan_weight_gradient(const ConvolutionShape& s) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(),      kDirect,     s.x,
          s.weights,     s.y,         s.strides,
          s.pad_before,  s.pad_after, plan_convolution(s, {}),
          attributes({})};
#else
  return {dnnl::convolution_backward_weights::desc(kDirect, s.x, s.weights, s.y, s.strides,
                                                   s.pad_before, s.pad_after),
          attributes({}), engine(), plan_convolution(s, {})};
#endif
}

dnnl::reorder::primitive_desc plan_reorder(const Layout& from, const Layout& to, Finish finish) {
  return {engine(), from, engine(), to, attributes(finish)};
}

Task bind_primitive(const dnnl::primitive_desc_base& plan, const std::vector<Argument>& arguments,
                    Buffer& workspace, std::int64_t kept_bytes) {
  const Layout scratch_layout = plan.scratchpad_desc();
  const std::int64_t scratch_offset = round_up(kept_bytes, kAlignment);
  workspace.reserve(scratch_offset + static_cast<std::int64_t>(scratch_layout.get_size()));

  std::unordered_map<int, dnnl::memory> memories;
  std::vector<std::pair<dnnl::memory, std::int64_t>> in_workspace;
  const auto add = [&](const Argument& argument, std::int64_t offset) {
    if (argument.layout.get_size() == 0) return;
    const dnnl::memory memory(argument.layout, engine(), argument.data);
    memories.emplace(argument.role, memory);
    if (argument.data == nullptr) in_workspace.emplace_back(memory, offset);
  };
  for (const Argument& argument : arguments) add(argument, 0);
  add({DNNL_ARG_SCRATCHPAD, scratch_layout, nullptr}, scratch_offset);

  return [=, &workspace, primitive = dnnl::primitive(plan.get()),
          stream = dnnl::stream(engine())](const Batch&) {
    for (const auto& [memory, offset] : in_workspace) {
      std::byte* const address = workspace.data() + offset;
      if (memory.get_data_handle() != address) memory.set_data_handle(address);
    }
    // On OpenMP, a primitive has finished when this returns.
    primitive.execute(stream, memories);
  };
}

}  // namespace gpurun::cpu
