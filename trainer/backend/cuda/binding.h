#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trainer/backend/cuda/module.h"
#include "trainer/backend/cuda/tiling.h"
#include "trainer/program/program.h"

namespace gpurun::cuda {

class Cublas;
class Cudnn;

/// What operations are bound to, and the tasks that they have become.
struct Binding {
  const Program& program;
  const DeviceInfo& device;
  const Module& module;
  const Stream& stream;
  const DeviceMemory& arena;
  /// Scratch memory for one operation at a time. The project's kernels keep its start for the
  /// partial results of `sum_columns`.
  const DeviceMemory& workspace;
  const kernel::Feed* feed;
  const Cublas* cublas;      ///< Null without the library.
  const Cudnn* cudnn;        ///< Likewise.
  std::optional<Tile> tile;  ///< As in `CudaOptions`.
  /// Told of a library that has no plan for an operation.
  std::function<void(const char* library, const std::string& cause)> library_declined;
  std::vector<Task> tasks;

  static constexpr std::int64_t kPartialSumBytes = std::int64_t{512} << 10;

  /// Null for an absent operand.
  template <typename T = float>
  [[nodiscard]] T* at(TensorId id) const {
    return id ? arena.pointer<T>(program[id].offset) : nullptr;
  }
  [[nodiscard]] bool is_bf16(TensorId id) const { return id && program[id].dtype == DType::bf16; }
  [[nodiscard]] kernel::Reals reals(TensorId id) const { return {at(id), is_bf16(id) ? 1U : 0U}; }
  [[nodiscard]] std::int64_t count(TensorId id) const { return program[id].count; }

  /// The rest of the workspace.
  template <typename T = float>
  [[nodiscard]] T* scratch() const {
    return workspace.pointer<T>(kPartialSumBytes);
  }
  [[nodiscard]] std::int64_t scratch_floats() const {
    return (workspace.size() - kPartialSumBytes) / bytes_of(DType::f32);
  }

  template <typename Arguments>
  void launch_blocks(const Arguments& arguments, std::int64_t blocks) {
    tasks.push_back(module.launch(arguments, blocks, stream));
  }
  template <typename Arguments>
  void launch_threads(const Arguments& arguments, std::int64_t threads) {
    launch_blocks(arguments, divide_up(threads, kernel::kThreads));
  }
  void clear(const void* memory, std::int64_t bytes);
};

/// A size as the kernels take it.
[[nodiscard]] unsigned narrow(std::int64_t size);
[[nodiscard]] kernel::Window narrow(const Window& window);

/// Launches `sums`, in which `slices`, `tile`, `partials` and `counted` are left to be chosen.
void sum_columns(kernel::SumColumns sums, Binding& binding);

void bind_operation(const op::LoadBatch& o, Binding& binding);
void bind_operation(const op::Zero& o, Binding& binding);
void bind_operation(const op::Matmul& o, Binding& binding);
void bind_operation(const op::ColumnSum& o, Binding& binding);
void bind_operation(const op::Transpose& o, Binding& binding);
void bind_operation(const op::Convolve& o, Binding& binding);
void bind_operation(const op::ConvolveBackward& o, Binding& binding);
void bind_operation(const op::ConvolveWeightGradient& o, Binding& binding);
void bind_operation(const op::Pool& o, Binding& binding);
void bind_operation(const op::PoolBackward& o, Binding& binding);
void bind_operation(const op::Activate& o, Binding& binding);
void bind_operation(const op::ActivateBackward& o, Binding& binding);
void bind_operation(const op::Dropout& o, Binding& binding);
void bind_operation(const op::Embed& o, Binding& binding);
void bind_operation(const op::EmbedBackward& o, Binding& binding);
void bind_operation(const op::Moments& o, Binding& binding);
void bind_operation(const op::Statistics& o, Binding& binding);
void bind_operation(const op::Normalize& o, Binding& binding);
void bind_operation(const op::GradientMoments& o, Binding& binding);
void bind_operation(const op::NormalizeBackward& o, Binding& binding);
void bind_operation(const op::LayerNorm& o, Binding& binding);
void bind_operation(const op::LayerNormBackward& o, Binding& binding);
void bind_operation(const op::Loss& o, Binding& binding);
void bind_operation(const op::Vote& o, Binding& binding);
void bind_operation(const op::SquaredNorm& o, Binding& binding);
void bind_operation(const op::Update& o, Binding& binding);

}  // namespace gpurun::cuda
