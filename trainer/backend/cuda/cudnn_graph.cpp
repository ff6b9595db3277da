#include "trainer/backend/cuda/cudnn_graph.h"

#include <array>
#include <utility>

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

}  // namespace

ConvolutionGraph::ConvolutionGraph(const CudnnApi& api, DnnHandle handle,
                                   const ConvolutionPass& pass, void* workspace)
    : api_(api) {
  const Window& w = pass.window;
  const Shape shape{w.rows, pass.filters, w.height.output, w.width.output};
  const auto step = [&](bool last) -> const DnnDescriptor& {
    return last ? tensor(shape, pass.bf16, pass.y) : tensor(shape, false, nullptr);
  };
  ensure(pass.bias != nullptr || !pass.relu, "a fused ReLU follows a bias");
  const DnnDescriptor& product = step(pass.bias == nullptr);
  convolve(pass, product);
  if (pass.bias != nullptr) {
    const DnnDescriptor& bias = tensor({1, pass.filters, 1, 1}, pass.bf16, pass.bias);
    const DnnDescriptor& sum = step(!pass.relu);
    pointwise(product, &bias, sum);
    if (pass.relu) pointwise(sum, nullptr, step(true));
  }

  DnnDescriptor& graph = add(kCUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(kCUDNN_ATTR_OPERATIONGRAPH_OPS, kCUDNN_TYPE_BACKEND_DESCRIPTOR, operations_);
  graph.set(kCUDNN_ATTR_OPERATIONGRAPH_HANDLE, kCUDNN_TYPE_HANDLE, {handle});
  graph.finalize();
  graph_ = &graph;

  DnnDescriptor& pack = add(kCUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(kCUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kCUDNN_TYPE_INT64, ids_);
  pack.set(kCUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, kCUDNN_TYPE_VOID_PTR, addresses_);
  pack.set<void*>(kCUDNN_ATTR_VARIANT_PACK_WORKSPACE, kCUDNN_TYPE_VOID_PTR, {workspace});
  pack.finalize();
  variant_pack_ = &pack;
}

ConvolutionGraph::~ConvolutionGraph() {
  while (!descriptors_.empty()) descriptors_.pop_back();
}

DnnDescriptor& ConvolutionGraph::add(int kind) { return descriptors_.emplace_back(api_, kind); }

/// Axes are always given as N, C, H, W; the strides make them channels-last.
const DnnDescriptor& ConvolutionGraph::tensor(const Shape& shape, bool bf16, void* data) {
  const auto [n, c, h, w] = shape;
  DnnDescriptor& result = add(kCUDNN_BACKEND_TENSOR_DESCRIPTOR);
  const std::int64_t id = std::ssize(descriptors_);
  result.set(kCUDNN_ATTR_TENSOR_DATA_TYPE, kCUDNN_TYPE_DATA_TYPE,
             {bf16 ? kCUDNN_DATA_BFLOAT16 : kCUDNN_DATA_FLOAT});
  result.set_integers(kCUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w});
  result.set_integers(kCUDNN_ATTR_TENSOR_STRIDES, {h * w * c, 1, w * c, c});
  result.set_integers(kCUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  result.set_integers(kCUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});  // Less rules out tensor cores.
  result.set(kCUDNN_ATTR_TENSOR_IS_VIRTUAL, kCUDNN_TYPE_BOOLEAN, {data == nullptr});
  result.finalize();
  if (data != nullptr) {
    ids_.push_back(id);
    addresses_.push_back(data);
  }
  return result;
}

const DnnDescriptor& ConvolutionGraph::geometry(const Window& w) {
  DnnDescriptor& result = add(kCUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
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

void ConvolutionGraph::convolve(const ConvolutionPass& pass, const DnnDescriptor& y) {
  const PassNames& names = kPasses.at(static_cast<std::size_t>(pass.result));
  const Window& w = pass.window;
  const DnnDescriptor& x =
      tensor({w.rows, w.channels, w.height.input, w.width.input}, pass.bf16, pass.x);
  const DnnDescriptor& weights =
      tensor({pass.filters, w.channels, w.height.size, w.width.size}, pass.bf16, pass.weights);
  const DnnDescriptor& window = geometry(w);
  DnnDescriptor& operation = add(names.kind);
  operation.set(names.x, x);
  operation.set(names.weights, weights);
  operation.set(names.y, y);
  operation.set(names.convolution, window);
  operation.set(names.alpha, kCUDNN_TYPE_FLOAT, {1.0F});
  operation.set(names.beta, kCUDNN_TYPE_FLOAT, {pass.accumulate ? 1.0F : 0.0F});
  operation.finalize();
  operations_.push_back(operation.get());
}

void ConvolutionGraph::pointwise(const DnnDescriptor& x, const DnnDescriptor* addend,
                                 const DnnDescriptor& y) {
  DnnDescriptor& function = add(kCUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(kCUDNN_ATTR_POINTWISE_MODE, kCUDNN_TYPE_POINTWISE_MODE,
               {addend != nullptr ? kCUDNN_POINTWISE_ADD : kCUDNN_POINTWISE_RELU_FWD});
  function.set(kCUDNN_ATTR_POINTWISE_MATH_PREC, kCUDNN_TYPE_DATA_TYPE, {kCUDNN_DATA_FLOAT});
  function.finalize();
  DnnDescriptor& operation = add(kCUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
  operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_XDESC, x);
  if (addend != nullptr) operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_BDESC, *addend);
  operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  operation.finalize();
  operations_.push_back(operation.get());
}

std::vector<const DnnDescriptor*> ConvolutionGraph::configurations(int mode) {
  DnnDescriptor& heuristic = add(kCUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(kCUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *graph_);
  heuristic.set(kCUDNN_ATTR_ENGINEHEUR_MODE, kCUDNN_TYPE_HEUR_MODE, {mode});
  heuristic.finalize();
  std::vector<const DnnDescriptor*> list;
  for (DnnDescriptor& found :
       heuristic.descriptors(kCUDNN_ATTR_ENGINEHEUR_RESULTS, kCUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
    list.push_back(&descriptors_.emplace_back(std::move(found)));
  }
  return list;
}

}  // namespace gpurun::cuda
