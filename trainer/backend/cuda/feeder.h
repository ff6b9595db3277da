#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "trainer/backend/backend.h"
#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/waiter.h"

namespace gpurun::cuda {

/// Brings each run's `StepParams` and rows to the GPU. Records that are resident there cost a few
/// bytes per row; the others are gathered on the host and copied while earlier runs compute.
class Feeder {
 public:
  /// Its arguments must outlive it, and the stream must be idle when it goes.
  Feeder(const Stream& stream, Waiter& waiter, MemoryMeter& meter);

  /// Copies the records to the GPU for good. False if there is no room.
  [[nodiscard]] bool make_resident(const Records& records);
  /// Allocates ahead what `send` needs for so many rows, of which `streamed` bytes are copied.
  void reserve(std::int64_t rows, std::int64_t streamed);
  /// Whether all records that were offered are resident, and there are some.
  [[nodiscard]] bool holds_all_records() const { return !resident_.empty() && !lacked_room_; }

  /// The size of a `kernel::Feed` with its row indices.
  [[nodiscard]] static std::int64_t feed_bytes(std::int64_t rows);
  /// The bytes that streaming so many rows copies.
  [[nodiscard]] static std::int64_t streamed_bytes(const RecordFormat& format, std::int64_t rows);

  /// Queues the batch's arrival in `feed`. It waits if the host is too many runs ahead.
  void send(const Batch& batch, const DeviceMemory& feed);
  /// Declares that all work on the batch last sent has been queued.
  void end_batch();

  [[nodiscard]] double seconds() const { return seconds_; }

 private:
  /// The buffers of one run. They are free again once `done` has passed.
  struct Slot {
    explicit Slot(MemoryMeter& meter) : staging(meter) {}
    PinnedMemory feed;
    PinnedMemory gathered;
    DeviceMemory staging;
    Event copied = make_event();
    Event done = make_event();
  };

  void stream_records(const Batch& batch, Slot& slot);

  const Stream& stream_;
  Waiter& waiter_;
  MemoryMeter& meter_;
  Stream copies_ = make_stream();
  std::deque<Slot> slots_;
  std::size_t next_ = 0;
  /// By the address of their inputs. The targets follow the inputs, as they do in a slot.
  std::map<const std::byte*, DeviceMemory> resident_;
  bool lacked_room_ = false;
  double seconds_ = 0;
};

}  // namespace gpurun::cuda
