#include "trainer/backend/cuda/cuda_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "common/core/units.h"
#include "trainer/backend/cuda/executable.h"
#include "trainer/backend/cuda/gpu.h"
#include "trainer/program/workspace.h"

namespace gpurun::cuda {
namespace {

/// A step's totals on their way to the host.
struct TotalsCopy {
  PinnedMemory step_totals;
  Event arrived = make_event();
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(Communicator& communicator, const CudaOptions& options)
      : gpu_(communicator, options) {
    ensure(options.workspace_bytes >= kLeastGpuWorkspace, "the workspace has its least size");
    // To pin memory during a step may wait for the GPU, with no deadline and perhaps for a lost
    // peer.
    for (int i = 0; i < kRunsInFlight; ++i) add_spare_copy();
  }
  ~CudaBackend() override { gpu_.waiter.drain_quietly(gpu_.stream); }

  void allocate(std::int64_t bytes) override {
    gpu_.waiter.drain(gpu_.stream);
    gpu_.feeder.reset();
    gpu_.selector.start_over();
    gpu_.arena.release();
    gpu_.workspace.release();
    gpu_.meter.peak_bytes = gpu_.meter.bytes;
    gpu_.arena.reserve(bytes);
    reserve_workspace();
    fill_with_zeros(gpu_.arena.address(), bytes, gpu_.stream);
    gpu_.feeder = std::make_unique<Feeder>(gpu_.stream, gpu_.waiter, gpu_.meter);
  }

  void expect(const Records& records) override {
    if (!gpu_.options.resident || records.rows == 0 || gpu_.feeder->make_resident(records)) return;
    gpu_.fall_back("records", {.cause = "data_streamed",
                               .message = fmt::format(
                                   "{} has no room for {} of rows, so they are sent batch by batch",
                                   gpu_.device.name, format_bytes(std::ssize(records.inputs))),
                               .remedy = "end what else uses the GPU"});
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    return make_executable(program, gpu_);
  }

  void prefer(const AlgorithmChoices& choices) override { gpu_.selector.prefer(choices); }
  [[nodiscard]] AlgorithmChoices algorithms() const override { return gpu_.selector.choices(); }

  // The caller's memory is pageable, so the driver may block in these copies, without a deadline,
  // until the stream's earlier work is done. Hence the wait before each.

  void write(std::int64_t offset, std::span<const std::byte> bytes) override {
    prepare_copy(offset, std::ssize(bytes));
    copy_to_device(gpu_.arena.address(offset), bytes.data(), std::ssize(bytes), gpu_.stream);
    gpu_.waiter.drain(gpu_.stream);
  }

  void read(std::int64_t offset, std::span<std::byte> bytes) override {
    prepare_copy(offset, std::ssize(bytes));
    copy_to_host(bytes.data(), gpu_.arena.address(offset), std::ssize(bytes), gpu_.stream);
    gpu_.waiter.drain(gpu_.stream);
  }

  void post_totals(std::int64_t offset) override {
    if (spare_.empty()) add_spare_copy();
    const TotalsCopy& copy = posted_.emplace_back(std::move(spare_.front()));
    spare_.pop_front();
    copy_to_host(copy.step_totals.data(), gpu_.arena.address(offset), sizeof(StepTotals),
                 gpu_.stream);
    record(copy.arrived, gpu_.stream);
  }

  StepTotals take_totals() override {
    ensure(!posted_.empty(), "totals were posted");
    gpu_.waiter.wait(posted_.front().arrived);
    const TotalsCopy& copy = spare_.emplace_back(std::move(posted_.front()));
    posted_.pop_front();
    return *copy.step_totals.data<StepTotals>();
  }

  [[nodiscard]] Usage usage() const override {
    return {.peak_bytes = gpu_.meter.peak_bytes,
            .input_seconds = gpu_.feeder ? gpu_.feeder->seconds() : 0,
            .communication_seconds = gpu_.reducer ? gpu_.reducer->seconds() : 0};
  }

 private:
  void add_spare_copy() { spare_.emplace_back().step_totals.reserve(sizeof(StepTotals)); }

  /// It yields to the arena: less of it costs only speed, but a smaller batch changes batch norm.
  void reserve_workspace() {
    const std::int64_t planned = gpu_.options.workspace_bytes;
    for (std::int64_t bytes = planned; gpu_.workspace.size() == 0;
         bytes = std::max(bytes / 4, kLeastGpuWorkspace)) {
      try {
        gpu_.workspace.reserve(bytes);
      } catch (const Error& error) {
        if (error.fault() != Fault::missing_resource || bytes == kLeastGpuWorkspace) throw;
      }
    }
    if (gpu_.workspace.size() == planned) return;
    gpu_.fall_back("workspace",
                   {.cause = "out_of_memory",
                    .message = fmt::format("{} has room for a workspace of {}, not the planned {}",
                                           gpu_.device.name, format_bytes(gpu_.workspace.size()),
                                           format_bytes(planned)),
                    .remedy = "end what else uses the GPU, or set a lower resources.memory"});
  }

  void prepare_copy(std::int64_t offset, std::int64_t bytes) {
    ensure(offset >= 0 && offset + bytes <= gpu_.arena.size(), "a copy lies in the arena");
    gpu_.waiter.drain(gpu_.stream);
  }

  Gpu gpu_;
  std::deque<TotalsCopy> posted_;
  std::deque<TotalsCopy> spare_;
};

}  // namespace
}  // namespace gpurun::cuda

namespace gpurun {

std::unique_ptr<Backend> make_cuda_backend(Communicator& communicator, const CudaOptions& options) {
  return std::make_unique<cuda::CudaBackend>(communicator, options);
}

}  // namespace gpurun
