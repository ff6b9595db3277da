#pragma once

#include <memory>

#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/options.h"
#include "trainer/backend/cuda/waiter.h"
#include "trainer/comm/communicator.h"
#include "trainer/program/tensor.h"

namespace gpurun::cuda {

/// Sums device memory over the ranks, in step with the work on one stream.
class Reducer {
 public:
  Reducer() = default;
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  virtual ~Reducer() = default;

  /// Whether its calls only queue work, and so can be recorded in a graph.
  [[nodiscard]] virtual bool recordable() const = 0;
  /// Starts a collective on a tensor of `arena`, after the work that the stream has queued.
  virtual void start(CollectiveKind kind, const DeviceMemory& arena, const Tensor& tensor) = 0;
  /// Makes the stream's later work wait for the sums that were started.
  virtual void finish() = 0;
  /// Whether it can sum beside the sums that were started, rather than behind them.
  [[nodiscard]] virtual bool has_urgent_lane() const { return false; }
  /// Sums a tensor as part of the stream's own work.
  virtual void sum_urgently(const DeviceMemory& arena, const Tensor& tensor) {
    start(CollectiveKind::all_reduce, arena, tensor);
    finish();
  }
  /// The host's time spent on sums.
  [[nodiscard]] virtual double seconds() const { return 0; }
};

/// NCCL, on a stream of its own. It has added up a test pattern by the time that this returns, or
/// throws an Error of `Fault::collective_failed`.
[[nodiscard]] std::unique_ptr<Reducer> make_nccl_reducer(Communicator& communicator,
                                                         const DeviceInfo& device,
                                                         const CudaOptions& options,
                                                         const Stream& stream, Waiter& waiter);

/// Without NCCL: through pinned memory and `communicator`, while the GPU waits.
[[nodiscard]] std::unique_ptr<Reducer> make_host_reducer(Communicator& communicator,
                                                         const Stream& stream, Waiter& waiter);

}  // namespace gpurun::cuda
