#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "trainer/backend/cuda/algorithm.h"
#include "trainer/backend/cuda/cudnn_attention.h"
#include "trainer/backend/cuda/cudnn_convolution.h"
#include "trainer/backend/cuda/options.h"

namespace gpurun::cuda {

/// Convolutions and attention by cuDNN's backend API. It must outlive its tasks, and its stream
/// must outlive it.
class Cudnn {
 public:
  /// Throws an Error if the library cannot be loaded or started.
  Cudnn(const CudaOptions& options, const Stream& stream);

  /// The engines that cuDNN suggests and that keep the precision. Some want gigabytes at
  /// `workspace`.
  [[nodiscard]] Candidates list(const ConvolutionPass& pass, void* workspace) const;
  /// Likewise. A plan's workspace includes the attention's parts. Planning compiles a kernel, so it
  /// is done once for all layers and programs that are alike.
  [[nodiscard]] Candidates list(const PaddedAttention& attention, std::byte* workspace) const;
  [[nodiscard]] Library library() const { return {"cuDNN", api_.cudnnGetVersion()}; }

 private:
  /// What an engine may do.
  struct Allowed {
    bool tensor_cores = false;
    bool compiling = false;
  };

  void add_algorithms(const std::shared_ptr<DnnGraph>& graph, Allowed allowed,
                      std::vector<Algorithm>& algorithms) const;
  /// Nothing if its engine is ruled out.
  [[nodiscard]] std::optional<Algorithm> algorithm_of(const std::shared_ptr<DnnGraph>& graph,
                                                      const DnnDescriptor& configuration,
                                                      Allowed allowed) const;
  [[nodiscard]] PlannedAlgorithm plan(const std::shared_ptr<DnnGraph>& graph,
                                      const DnnDescriptor& configuration) const;

  CudnnApi api_;
  bool tf32_;
  UniqueHandle<DnnHandle> handle_;
  mutable std::map<std::pair<PaddedAttention, std::byte*>, Candidates> attentions_;
};

}  // namespace gpurun::cuda
