#include "trainer/backend/cuda/cudnn_graph.h"

#include <utility>

namespace gpurun::cuda {

DnnGraph::~DnnGraph() {
  while (!descriptors_.empty()) descriptors_.pop_back();
}

DnnDescriptor& DnnGraph::add(int kind) { return descriptors_.emplace_back(api_, kind); }

const DnnDescriptor& DnnGraph::tensor(const TensorLayout& layout, void* data) {
  return tensor(layout, data, false);
}

const DnnDescriptor& DnnGraph::constant(float value) {
  constants_.push_back({value});
  return tensor({{1, 1, 1, 1}, {1, 1, 1, 1}}, &constants_.back(), true);
}

const DnnDescriptor& DnnGraph::tensor(const TensorLayout& layout, void* data, bool by_value) {
  const auto list = [](const Axes& axes) { return std::vector(axes.begin(), axes.end()); };
  DnnDescriptor& result = add(kCUDNN_BACKEND_TENSOR_DESCRIPTOR);
  const std::int64_t id = std::ssize(descriptors_);
  result.set(kCUDNN_ATTR_TENSOR_DATA_TYPE, kCUDNN_TYPE_DATA_TYPE, {layout.type});
  result.set(kCUDNN_ATTR_TENSOR_DIMENSIONS, kCUDNN_TYPE_INT64, list(layout.sizes));
  result.set(kCUDNN_ATTR_TENSOR_STRIDES, kCUDNN_TYPE_INT64, list(layout.strides));
  result.set_integers(kCUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  result.set_integers(kCUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});  // Less rules out tensor cores.
  result.set(kCUDNN_ATTR_TENSOR_IS_VIRTUAL, kCUDNN_TYPE_BOOLEAN, {data == nullptr});
  if (by_value) result.set(kCUDNN_ATTR_TENSOR_IS_BY_VALUE, kCUDNN_TYPE_BOOLEAN, {true});
  result.finalize();
  if (data != nullptr) {
    ids_.push_back(id);
    addresses_.push_back(data);
  }
  return result;
}

void DnnGraph::add_operation(DnnDescriptor& operation) {
  operation.finalize();
  operations_.push_back(operation.get());
}

void DnnGraph::pointwise(int mode, const std::vector<const DnnDescriptor*>& inputs,
                         const DnnDescriptor& y, int type, std::int64_t axis) {
  constexpr std::array kPorts = {kCUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                 kCUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                 kCUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  DnnDescriptor& function = add(kCUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(kCUDNN_ATTR_POINTWISE_MODE, kCUDNN_TYPE_POINTWISE_MODE, {mode});
  function.set(kCUDNN_ATTR_POINTWISE_MATH_PREC, kCUDNN_TYPE_DATA_TYPE, {type});
  if (axis >= 0) function.set_integers(kCUDNN_ATTR_POINTWISE_AXIS, {axis});
  function.finalize();
  DnnDescriptor& operation = add(kCUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
  for (std::size_t i = 0; i < inputs.size(); ++i) operation.set(kPorts.at(i), *inputs[i]);
  operation.set(kCUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  add_operation(operation);
}

void DnnGraph::finish(DnnHandle handle, void* workspace) {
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

std::vector<const DnnDescriptor*> DnnGraph::configurations(int mode) {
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
