#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trainer/backend/cuda/kernels/arguments.h"
#include "trainer/backend/cuda/module.h"
#include "trainer/backend/cuda/tiling.h"
#include "trainer/program/program.h"

namespace gpurun::cuda {

class Cublas;
class Cudnn;
class AlgorithmSelector;

/// What operations are bound to, and the tasks that they have become.
struct Binding {
  const Program& program;
  const DeviceInfo& device;
  const Module& module;
  const Stream& stream;
  const DeviceMemory& arena;
  /// Scratch memory for one operation at a time. The project's kernels keep its start for the
  /// slices of sums over rows.
  const DeviceMemory& workspace;
  const kernel::Feed* feed;
  const Cublas* cublas;  ///< Null without the library.
  const Cudnn* cudnn;    ///< Likewise.
  AlgorithmSelector& selector;
  std::optional<Tile> tile;  ///< As in `CudaOptions`.
  std::vector<Task> tasks;
  std::vector<std::string> methods;  ///< What the latest operation's tasks run.

  static constexpr std::int64_t kWaves = 4;
  static constexpr std::int64_t kPartialSumBytes = std::int64_t{512} << 10;

  /// Null for an absent operand.
  template <typename T = float>
  [[nodiscard]] T* at(TensorId id) const {
    return id ? arena.pointer<T>(program[id].offset) : nullptr;
  }
  [[nodiscard]] bool is_bf16(TensorId id) const { return id && program[id].dtype == DType::bf16; }
  [[nodiscard]] kernel::Reals reals(TensorId id) const { return {at(id), is_bf16(id) ? 1U : 0U}; }
  [[nodiscard]] std::int64_t count(TensorId id) const { return program[id].count; }

  /// The start of the workspace. A single slice of very many columns may reach beyond that.
  template <typename T>
  [[nodiscard]] T* slices_of(std::int64_t count) const {
    require_workspace(count * std::int64_t{sizeof(T)});
    return workspace.pointer<T>();
  }
  /// The rest of the workspace.
  template <typename T = float>
  [[nodiscard]] T* scratch() const {
    return workspace.pointer<T>(kPartialSumBytes);
  }
  [[nodiscard]] std::int64_t scratch_floats() const {
    return (workspace.size() - kPartialSumBytes) / bytes_of(DType::f32);
  }

  /// The values that a thread of a vector kernel takes at once, from rows of that length.
  [[nodiscard]] std::int64_t width_for(std::int64_t length) const {
    return has_many_registers(device) && length % kernel::kVectorWidth == 0 ? kernel::kVectorWidth
                                                                            : 1;
  }
  /// The variant of that width, of the kernel that takes `Arguments`.
  template <typename Arguments>
  [[nodiscard]] Kernel kernel_for(std::int64_t width = 1) const {
    return module.kernel(std::string(Arguments::kKernel) + (width > 1 ? "_vector" : ""));
  }

  void require_workspace(std::int64_t bytes) const;
  void add(Task task, const std::string& method);
  /// Launches a few waves of blocks at most. One would take twice as long beside NCCL's kernels.
  template <typename Arguments>
  void launch_threads(const Arguments& arguments, std::int64_t threads, std::int64_t width = 1) {
    const Kernel kernel = kernel_for<Arguments>(width);
    const std::int64_t blocks = divide_up(threads, kernel::kThreads);
    add(kernel.launch(arguments, std::min(blocks, kWaves * kernel.resident_blocks), stream),
        kernel.name);
  }
  /// For a vector kernel whose threads take `count` values, in rows of `length`.
  template <typename Arguments>
  void launch_values(const Arguments& arguments, std::int64_t count, std::int64_t length) {
    const std::int64_t width = width_for(length);
    launch_threads(arguments, count / width, width);
  }
  void clear(const void* memory, std::int64_t bytes);
};

/// A size as the kernels take it.
[[nodiscard]] unsigned narrow(std::int64_t size);
[[nodiscard]] kernel::Window narrow(const Window& window);

[[nodiscard]] std::int64_t power_of_two_from(std::int64_t count);
/// The threads that share a row of `width`: about eight values each.
[[nodiscard]] std::int64_t lanes_for(std::int64_t width);

/// Binds two neighbouring operations as one, if a kernel does both. Returns whether it has.
[[nodiscard]] bool bind_together(const Operation& first, const Operation& second, Binding& binding);

void bind_operation(const op::LoadBatch& o, Binding& binding);
void bind_operation(const op::Offsets& o, Binding& binding);
void bind_operation(const op::LoadTokens& o, Binding& binding);
void bind_operation(const op::CopyRows& o, Binding& binding);
void bind_operation(const op::Zero& o, Binding& binding);
void bind_operation(const op::Matmul& o, Binding& binding);
void bind_operation(const op::Transpose& o, Binding& binding);
void bind_operation(const op::Convolve& o, Binding& binding);
void bind_operation(const op::ConvolveBackward& o, Binding& binding);
void bind_operation(const op::ConvolveWeightGradient& o, Binding& binding);
void bind_operation(const op::Pool& o, Binding& binding);
void bind_operation(const op::PoolBackward& o, Binding& binding);
void bind_operation(const op::Activate& o, Binding& binding);
void bind_operation(const op::ActivateBackward& o, Binding& binding);
void bind_operation(const op::Multiply& o, Binding& binding);
void bind_operation(const op::Partition& o, Binding& binding);
void bind_operation(const op::Rotate& o, Binding& binding);
void bind_operation(const op::AttendCached& o, Binding& binding);
void bind_operation(const op::Dropout& o, Binding& binding);
void bind_operation(const op::Embed& o, Binding& binding);
void bind_operation(const op::EmbedBackward& o, Binding& binding);
void bind_operation(const op::Statistics& o, Binding& binding);
void bind_operation(const op::Normalize& o, Binding& binding);
void bind_operation(const op::NormalizeBackward& o, Binding& binding);
void bind_operation(const op::LayerNorm& o, Binding& binding);
void bind_operation(const op::LayerNormBackward& o, Binding& binding);
void bind_operation(const op::Attend& o, Binding& binding);
void bind_operation(const op::AttendBackward& o, Binding& binding);
void bind_operation(const op::Loss& o, Binding& binding);
void bind_operation(const op::Score& o, Binding& binding);
void bind_operation(const op::Vote& o, Binding& binding);
void bind_operation(const op::SquaredNorm& o, Binding& binding);
void bind_operation(const op::Update& o, Binding& binding);
void bind_operation(const op::Bins& o, Binding& binding);
void bind_operation(const op::BinsBackward& o, Binding& binding);
void bind_operation(const op::Average& o, Binding& binding);
void bind_operation(const op::DevianceGradient& o, Binding& binding);
void bind_operation(const op::UpdateAverage& o, Binding& binding);

// These can also do the operation that comes before or after them.
void bind_operation(const op::ColumnSum& o, Binding& binding,
                    const op::ActivateBackward* relu = nullptr);
void bind_operation(const op::GradientMoments& o, Binding& binding,
                    const op::ActivateBackward* relu = nullptr);
void bind_operation(const op::Moments& o, Binding& binding, const op::Statistics* then = nullptr);

}  // namespace gpurun::cuda
