#include "trainer/backend/cuda/cudnn_convolution.h"

#include <array>

namespace gpurun::cuda {
namespace {

/// What cuDNN calls the parts of each pass, in the order of `ConvolutionPass::Result`.
struct PassNames {
  int kind, alpha, beta, convolution, x, weights, y;
};
constexpr std::array kPasses = {
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
};

/// More engines take equal padding, so it is used wherever it gives the same outputs.
std::int64_t padding_after(const WindowAxis& slide) {
  const std::int64_t room = slide.input + 2 * slide.pad - slide.size;
  return room >= 0 && room / slide.stride + 1 == slide.output ? slide.pad : slide.pad_after();
}

/// Axes are always given as N, C, H, W; the strides make them channels-last.
const DnnDescriptor& images(DnnGraph& graph, const DnnGraph::Axes& sizes, bool bf16, void* data) {
  const auto [n, c, h, w] = sizes;
  return graph.tensor(
      {sizes, {h * w * c, 1, w * c, c}, bf16 ? kCUDNN_DATA_BFLOAT16 : kCUDNN_DATA_FLOAT}, data);
}

const DnnDescriptor& geometry(DnnGraph& graph, const Window& w) {
  DnnDescriptor& result = graph.add(kCUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  result.set(kCUDNN_ATTR_CONVOLUTION_COMP_TYPE, kCUDNN_TYPE_DATA_TYPE, {kCUDNN_DATA_FLOAT});
  result.set(kCUDNN_ATTR_CONVOLUTION_CONV_MODE, kCUDNN_TYPE_CONVOLUTION_MODE,
             {kCUDNN_CROSS_CORRELATION});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.height.pad, w.width.pad});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
                      {padding_after(w.height), padding_after(w.width)});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.height.stride, w.width.stride});
  result.finalize();
  return result;
}

void convolve(DnnGraph& graph, const ConvolutionPass& pass, const DnnDescriptor& y) {
  const PassNames& names = kPasses.at(static_cast<std::size_t>(pass.result));
  const Window& w = pass.window;
  const DnnDescriptor& x =
      images(graph, {w.rows, w.channels, w.height.input, w.width.input}, pass.bf16, pass.x);
  const DnnDescriptor& weights = images(
      graph, {pass.filters, w.channels, w.height.size, w.width.size}, pass.bf16, pass.weights);
  const DnnDescriptor& window = geometry(graph, w);
  DnnDescriptor& operation = graph.add(names.kind);
  operation.set(names.x, x);
  operation.set(names.weights, weights);
  operation.set(names.y, y);
  operation.set(names.convolution, window);
  operation.set(names.alpha, kCUDNN_TYPE_FLOAT, {1.0F});
  operation.set(names.beta, kCUDNN_TYPE_FLOAT, {pass.accumulate ? 1.0F : 0.0F});
  graph.add_operation(operation);
}

}  // namespace

void add_convolution(DnnGraph& graph, const ConvolutionPass& pass) {
  const Window& w = pass.window;
  const DnnGraph::Axes sizes{w.rows, pass.filters, w.height.output, w.width.output};
  const auto step = [&](bool last) -> const DnnDescriptor& {
    return last ? images(graph, sizes, pass.bf16, pass.y) : images(graph, sizes, false, nullptr);
  };
  ensure(pass.bias != nullptr || !pass.relu, "a fused ReLU follows a bias");
  const DnnDescriptor& product = step(pass.bias == nullptr);
  convolve(graph, pass, product);
  if (pass.bias == nullptr) return;
  const DnnDescriptor& bias = images(graph, {1, pass.filters, 1, 1}, pass.bf16, pass.bias);
  const DnnDescriptor& sum = step(!pass.relu);
  graph.pointwise(kCUDNN_POINTWISE_ADD, {&product, &bias}, sum);
  if (pass.relu) graph.pointwise(kCUDNN_POINTWISE_RELU_FWD, {&sum}, step(true));
}

}  // namespace gpurun::cuda
