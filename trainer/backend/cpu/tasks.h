#pragma once

#include <functional>

#include "trainer/backend/backend.h"
#include "trainer/backend/cpu/buffer.h"
#include "trainer/backend/cpu/kernels/kernels.h"
#include "trainer/program/program.h"

namespace gpurun::cpu {

/// An operation bound to its memory.
using Task = std::function<void(const Batch&)>;

/// Does the work of the earlier operations of a chain (`chains.h`) on the values from `begin` to
/// `end`, on this thread.
using LeadIn = std::function<void(Index begin, Index end)>;

/// What an operation is bound to.
struct Binding {
  const Program& program;
  std::byte* arena;
  /// Scratch memory that all tasks share. A task reserves its need when it is made, and looks up
  /// the address when it runs.
  Buffer& workspace;
  const Kernels& kernels;
  int threads;

  /// Null for an absent operand.
  template <typename T = float>
  [[nodiscard]] T* at(TensorId id) const {
    return id ? reinterpret_cast<T*>(arena + program[id].offset) : nullptr;
  }
};

Task make_task(const op::LoadBatch& o, const Binding& binding);
Task make_task(const op::Offsets& o, const Binding& binding);
Task make_task(const op::LoadTokens& o, const Binding& binding);
Task make_task(const op::Partition& o, const Binding& binding);
Task make_task(const op::CopyRows& o, const Binding& binding);
Task make_task(const op::Zero& o, const Binding& binding);
Task make_task(const op::Matmul& o, const Binding& binding);
Task make_task(const op::Transpose& o, const Binding& binding);
Task make_task(const op::Pool& o, const Binding& binding);
Task make_task(const op::PoolBackward& o, const Binding& binding);
Task make_task(const op::Activate& o, const Binding& binding);
Task make_task(const op::ActivateBackward& o, const Binding& binding, const LeadIn& lead_in = {});
Task make_task(const op::Multiply& o, const Binding& binding);
Task make_task(const op::Rotate& o, const Binding& binding);
Task make_task(const op::AttendCached& o, const Binding& binding);
Task make_task(const op::Dropout& o, const Binding& binding);
Task make_task(const op::Embed& o, const Binding& binding);
Task make_task(const op::EmbedBackward& o, const Binding& binding);
Task make_task(const op::Statistics& o, const Binding& binding);
Task make_task(const op::Normalize& o, const Binding& binding);
Task make_task(const op::NormalizeBackward& o, const Binding& binding);
Task make_task(const op::LayerNorm& o, const Binding& binding);
Task make_task(const op::LayerNormBackward& o, const Binding& binding);
Task make_task(const op::Attend& o, const Binding& binding);
Task make_task(const op::AttendBackward& o, const Binding& binding);
Task make_task(const op::Loss& o, const Binding& binding);
Task make_task(const op::Score& o, const Binding& binding);
Task make_task(const op::Vote& o, const Binding& binding);
Task make_task(const op::SquaredNorm& o, const Binding& binding);
Task make_task(const op::Update& o, const Binding& binding);
Task make_task(const op::Bins& o, const Binding& binding);
Task make_task(const op::BinsBackward& o, const Binding& binding);
Task make_task(const op::Average& o, const Binding& binding);
Task make_task(const op::DevianceGradient& o, const Binding& binding);
Task make_task(const op::UpdateAverage& o, const Binding& binding);

}  // namespace gpurun::cpu
