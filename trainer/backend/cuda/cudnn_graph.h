#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "trainer/backend/cuda/cudnn_descriptor.h"

namespace gpurun::cuda {

/// Work as cuDNN is told of it: a graph of operations, and where their tensors lie. Whatever adds
/// to it throws an Error if cuDNN does not support that.
class DnnGraph {
 public:
  using Axes = std::array<std::int64_t, 4>;
  struct TensorLayout {
    Axes sizes, strides;
    int type = kCUDNN_DATA_FLOAT;
  };

  explicit DnnGraph(const CudnnApi& api) : api_(api) {}
  DnnGraph(const DnnGraph&) = delete;
  DnnGraph& operator=(const DnnGraph&) = delete;
  ~DnnGraph();

  /// A descriptor that lasts as long as the graph.
  DnnDescriptor& add(int kind);
  /// Without `data` it is virtual: values on their way from one operation to the next.
  const DnnDescriptor& tensor(const TensorLayout& layout, void* data);
  const DnnDescriptor& constant(float value);
  /// Finalises it. Operations come in an order in which they could run.
  void add_operation(DnnDescriptor& operation);
  /// y = mode(the one to three inputs), computed in `type`. `axis` is for an index.
  void pointwise(int mode, const std::vector<const DnnDescriptor*>& inputs, const DnnDescriptor& y,
                 int type = kCUDNN_DATA_FLOAT, std::int64_t axis = -1);
  /// Call it once, after the last operation.
  void finish(DnnHandle handle, void* workspace);

  [[nodiscard]] const DnnDescriptor& variant_pack() const { return *variant_pack_; }
  /// The engine configurations that one of cuDNN's heuristics suggests, best first. They last as
  /// long as the graph.
  [[nodiscard]] std::vector<const DnnDescriptor*> configurations(int mode);

 private:
  const DnnDescriptor& tensor(const TensorLayout& layout, void* data, bool by_value);

  const CudnnApi& api_;
  std::deque<DnnDescriptor> descriptors_;  ///< Each may refer to earlier ones.
  std::vector<DnnDescriptorHandle> operations_;
  std::vector<std::int64_t> ids_;  ///< Of the tensors that are not virtual.
  std::vector<void*> addresses_;
  struct alignas(16) Constant {
    float value;
  };
  std::deque<Constant> constants_;
  const DnnDescriptor* graph_ = nullptr;
  const DnnDescriptor* variant_pack_ = nullptr;
};

}  // namespace gpurun::cuda
