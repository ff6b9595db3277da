#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/core/algorithm_choices.h"
#include "common/core/records.h"
#include "trainer/program/program.h"
#include "trainer/program/step_params.h"

namespace gpurun {

/// What one run of a program works on.
struct Batch {
  /// For the loads. Records that the back end was told to expect must not have changed since.
  const Records* records = nullptr;
  std::span<const std::uint32_t> rows;
  StepParams params;
  /// For a profile. If set, the run is waited for, and this gets each operation's time.
  std::vector<double>* seconds = nullptr;
};

/// A program made ready for one device. It must not outlive its back end.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Queues one run. `batch` is not used after the call returns.
  virtual void run(const Batch& batch) = 0;
  /// The kernels or the algorithm that do an operation, where there is a choice.
  [[nodiscard]] virtual std::string method_of(std::size_t /*operation*/) const { return {}; }
};

/// What a back end has used so far.
struct Usage {
  std::int64_t peak_bytes = 0;
  double input_seconds = 0;
  double communication_seconds = 0;
};

/// A device that executes programs over one arena. Work takes effect in the order it is queued,
/// possibly after the call that queued it has returned. The same calls give the same bytes.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Allocates the arena, filled with zeros. Call it before anything else; or to start over, once
  /// no executable is left. A lack of memory, here or in `compile`, is `Fault::missing_resource`.
  virtual void allocate(std::int64_t bytes) = 0;
  /// Announces records that batches will come from, so that they can move to the device ahead.
  virtual void expect(const Records& /*records*/) {}
  /// Every tensor that the operations use must have its place in the arena. The results of matmuls
  /// and convolutions may be overwritten, by trying them out; so do not call it between
  /// micro-batches. Ranks run their programs with all-reduces in step: each its first, its second
  /// and so on in the same turn, since a GPU's second run records the sums for all later ones.
  [[nodiscard]] virtual std::unique_ptr<Executable> compile(const Program& program) = 0;
  /// Later `Program::hot` programs take these, where they apply, in place of timing.
  virtual void prefer(const AlgorithmChoices& /*choices*/) {}
  /// Of the hot programs since `allocate`.
  [[nodiscard]] virtual AlgorithmChoices algorithms() const { return {}; }

  virtual void write(std::int64_t offset, std::span<const std::byte> bytes) = 0;
  /// Waits for all queued work.
  virtual void read(std::int64_t offset, std::span<std::byte> bytes) = 0;

  /// Queues a copy of the totals at `offset`, without waiting for it.
  virtual void post_totals(std::int64_t offset) = 0;
  /// The oldest posted totals not yet taken. Waits for no work that was queued after it.
  [[nodiscard]] virtual StepTotals take_totals() = 0;

  [[nodiscard]] virtual Usage usage() const = 0;
};

}  // namespace gpurun
