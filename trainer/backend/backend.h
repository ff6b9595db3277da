#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "trainer/core/records.h"
#include "trainer/program/controls.h"
#include "trainer/program/program.h"

namespace gpurun {

/// What one run of a program works on.
struct Batch {
  /// For `LoadBatch`. The records must outlive the back end, which may keep a copy on its device.
  const Records* records = nullptr;
  std::span<const std::uint32_t> rows;
  Controls controls;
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

  /// Allocates the arena, filled with zeros. Call it once, before anything else.
  virtual void allocate(std::int64_t bytes) = 0;
  /// Every tensor that the operations use must have its place in the arena.
  [[nodiscard]] virtual std::unique_ptr<Executable> compile(const Program& program) = 0;

  virtual void write(std::int64_t offset, std::span<const std::byte> bytes) = 0;
  /// Waits for all queued work.
  virtual void read(std::int64_t offset, std::span<std::byte> bytes) = 0;

  /// Queues a copy of the tally at `offset`, without waiting for it.
  virtual void post_tally(std::int64_t offset) = 0;
  /// The oldest posted tally not yet taken. Waits for no work that was queued after it.
  [[nodiscard]] virtual Tally take_tally() = 0;

  [[nodiscard]] virtual Usage usage() const = 0;
};

}  // namespace gpurun
