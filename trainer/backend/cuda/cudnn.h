#pragma once

#include <memory>
#include <optional>

#include "trainer/backend/cuda/algorithm.h"
#include "trainer/backend/cuda/cudnn_graph.h"
#include "trainer/backend/cuda/options.h"

namespace gpurun::cuda {

/// Convolutions by cuDNN's backend API. It must outlive its tasks, and its stream must outlive it.
class Cudnn {
 public:
  /// Throws an Error if the library cannot be loaded or started.
  Cudnn(const CudaOptions& options, const Stream& stream);

  /// The engines that cuDNN suggests and that keep the precision. Some want gigabytes at
  /// `workspace`.
  [[nodiscard]] Candidates list(const ConvolutionPass& pass, void* workspace) const;
  [[nodiscard]] Library library() const { return {"cuDNN", api_.cudnnGetVersion()}; }

 private:
  /// Nothing if its engine is ruled out.
  [[nodiscard]] std::optional<Algorithm> algorithm_of(
      const std::shared_ptr<ConvolutionGraph>& graph, const DnnDescriptor& configuration,
      bool tensor_cores) const;
  [[nodiscard]] PlannedAlgorithm plan(const std::shared_ptr<ConvolutionGraph>& graph,
                                      const DnnDescriptor& configuration) const;

  CudnnApi api_;
  bool tf32_;
  UniqueHandle<DnnHandle> handle_;
};

}  // namespace gpurun::cuda
