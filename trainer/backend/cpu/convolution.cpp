// Activations stay channels-last, which oneDNN's fastest kernels take. Weights are packed, on each
// run, into the layout that the kernel asks for, at the start of the workspace.
#include <utility>

#include "trainer/backend/cpu/onednn.h"

namespace gpurun::cpu {
namespace {

using Tag = dnnl::memory::format_tag;

Layout weights_layout(const Window& w, std::int64_t filters, Tag tag) {
  return floats({filters, w.channels, w.height.size, w.width.size}, tag);
}

ConvolutionShape shape_of(const Window& w, std::int64_t filters) {
  return {.x = floats({w.rows, w.channels, w.height.input, w.width.input}, Tag::nhwc),
          .weights = weights_layout(w, filters, Tag::any),
          .y = floats({w.rows, filters, w.height.output, w.width.output}, Tag::nhwc),
          .strides = {w.height.stride, w.width.stride},
          .pad_before = {w.height.pad, w.width.pad},
          .pad_after = {w.height.pad_after(), w.width.pad_after()}};
}

std::int64_t bytes_in(const Layout& layout) { return static_cast<std::int64_t>(layout.get_size()); }

Task pack(const Layout& plain, void* weights, const Layout& packed, Buffer& workspace) {
  return bind_primitive(plan_reorder(plain, packed, {}),
                        {{DNNL_ARG_FROM, plain, weights}, {DNNL_ARG_TO, packed, nullptr}},
                        workspace, bytes_in(packed));
}

Task in_turn(Task first, Task second) {
  return [first = std::move(first), second = std::move(second)](const Batch& batch) {
    first(batch);
    second(batch);
  };
}

}  // namespace

Task make_task(const op::Convolve& o, const Binding& binding) {
  ConvolutionShape shape = shape_of(o.window, o.filters);
  if (o.bias) shape.bias = floats({o.filters}, Tag::a);
  const auto plan = plan_convolution(shape, {.relu = o.relu});
  const Layout packed = plan.weights_desc();
  return in_turn(pack(weights_layout(o.window, o.filters, Tag::ohwi), binding.at(o.weights), packed,
                      binding.workspace),
                 bind_primitive(plan,
                                {{DNNL_ARG_SRC, shape.x, binding.at(o.x)},
                                 {DNNL_ARG_WEIGHTS, packed, nullptr},
                                 {DNNL_ARG_BIAS, shape.bias, binding.at(o.bias)},
                                 {DNNL_ARG_DST, shape.y, binding.at(o.y)}},
                                binding.workspace, bytes_in(packed)));
}

Task make_task(const op::ConvolveBackward& o, const Binding& binding) {
  const ConvolutionShape shape = shape_of(o.window, o.filters);
  const auto plan = plan_convolution_backward(shape);
  const Layout packed = plan.weights_desc();
  return in_turn(pack(weights_layout(o.window, o.filters, Tag::ohwi), binding.at(o.weights), packed,
                      binding.workspace),
                 bind_primitive(plan,
                                {{DNNL_ARG_DIFF_DST, shape.y, binding.at(o.dy)},
                                 {DNNL_ARG_WEIGHTS, packed, nullptr},
                                 {DNNL_ARG_DIFF_SRC, shape.x, binding.at(o.dx)}},
                                binding.workspace, bytes_in(packed)));
}

Task make_task(const op::ConvolveWeightGradient& o, const Binding& binding) {
  const ConvolutionShape shape = shape_of(o.window, o.filters);
  const auto plan = plan_weight_gradient(shape);
  const Layout packed = plan.diff_weights_desc();
  const Layout plain = weights_layout(o.window, o.filters, Tag::ohwi);
  return in_turn(bind_primitive(plan,
                                {{DNNL_ARG_SRC, shape.x, binding.at(o.x)},
                                 {DNNL_ARG_DIFF_DST, shape.y, binding.at(o.dy)},
                                 {DNNL_ARG_DIFF_WEIGHTS, packed, nullptr}},
                                binding.workspace, bytes_in(packed)),
                 bind_primitive(plan_reorder(packed, plain, {.accumulate = o.accumulate}),
                                {{DNNL_ARG_FROM, packed, nullptr},
                                 {DNNL_ARG_TO, plain, binding.at(o.dweights)}},
                                binding.workspace, bytes_in(packed)));
}

}  // namespace gpurun::cpu
