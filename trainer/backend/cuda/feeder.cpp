#include "trainer/backend/cuda/feeder.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "common/core/clocks.h"
#include "trainer/backend/cuda/kernels/arguments.h"
#include "trainer/backend/cuda/nvtx.h"
#include "trainer/program/workspace.h"

namespace gpurun::cuda {
namespace {

std::int64_t targets_offset(const RecordFormat& format, std::int64_t rows) {
  return round_up(rows * format.input_bytes(), kAlignment);
}

void gather(std::span<const std::byte> source, std::int64_t row_bytes,
            std::span<const std::uint32_t> rows, std::byte* to) {
  for (const std::uint32_t row : rows)
    to = std::copy_n(source.data() + row * row_bytes, row_bytes, to);
}

}  // namespace

Feeder::Feeder(const Stream& stream, Waiter& waiter, MemoryMeter& meter)
    : stream_(stream), waiter_(waiter), meter_(meter) {
  for (int i = 0; i < kRunsInFlight; ++i) slots_.emplace_back(meter);
}

std::int64_t Feeder::feed_bytes(std::int64_t rows) {
  return std::int64_t{sizeof(kernel::Feed)} + rows * std::int64_t{sizeof(std::uint32_t)};
}

std::int64_t Feeder::streamed_bytes(const RecordFormat& format, std::int64_t rows) {
  return targets_offset(format, rows) + rows * format.target_bytes();
}

bool Feeder::make_resident(const Records& records) {
  const TraceRange range("upload records");
  DeviceMemory& memory = resident_.try_emplace(records.inputs.data(), meter_).first->second;
  try {
    memory.reserve(streamed_bytes(records.format, records.rows));
  } catch (const DriverError& error) {
    resident_.erase(records.inputs.data());
    if (error.status() != kCUDA_ERROR_OUT_OF_MEMORY) throw;
    lacked_room_ = true;
    return false;
  }
  copy_to_device(memory.address(), records.inputs.data(), std::ssize(records.inputs), stream_);
  copy_to_device(memory.address(targets_offset(records.format, records.rows)),
                 records.targets.data(), std::ssize(records.targets), stream_);
  waiter_.drain(stream_);
  return true;
}

void Feeder::reserve(std::int64_t rows, std::int64_t streamed) {
  for (Slot& slot : slots_) {
    waiter_.wait(slot.done);
    slot.feed.reserve(feed_bytes(rows));
    slot.gathered.reserve(streamed);
    slot.staging.reserve(streamed);
  }
}

void Feeder::stream_records(const Batch& batch, Slot& slot) {
  const TraceRange range("gather records");
  const Stopwatch watch;
  const Records& records = *batch.records;
  const std::int64_t rows = std::ssize(batch.rows);
  const std::int64_t bytes = streamed_bytes(records.format, rows);
  slot.gathered.reserve(bytes);
  slot.staging.reserve(bytes);
  gather(records.inputs, records.format.input_bytes(), batch.rows, slot.gathered.data());
  if (!records.targets.empty()) {
    gather(records.targets, records.format.target_bytes(), batch.rows,
           slot.gathered.data() + targets_offset(records.format, rows));
  }
  copy_to_device(slot.staging.address(), slot.gathered.data(), bytes, copies_);
  order_after(stream_, copies_, slot.copied);
  seconds_ += watch.seconds();
}

void Feeder::send(const Batch& batch, const DeviceMemory& feed) {
  Slot& slot = slots_[next_];
  waiter_.wait(slot.done);
  const std::int64_t rows = std::ssize(batch.rows);
  slot.feed.reserve(feed_bytes(rows));
  kernel::Feed header{.params = batch.params};
  auto* indices = reinterpret_cast<std::uint32_t*>(slot.feed.data() + sizeof header);
  if (rows > 0) {
    const auto found = resident_.find(batch.records->inputs.data());
    const bool resident = found != resident_.end();
    if (resident) {
      std::ranges::copy(batch.rows, indices);
    } else {
      stream_records(batch, slot);
      std::iota(indices, indices + rows, 0U);
    }
    const DeviceMemory& source = resident ? found->second : slot.staging;
    header.inputs = source.pointer<unsigned char>();
    header.targets = source.pointer<unsigned>(
        targets_offset(batch.records->format, resident ? batch.records->rows : rows));
  }
  std::memcpy(slot.feed.data(), &header, sizeof header);
  copy_to_device(feed.address(), slot.feed.data(), feed_bytes(rows), stream_);
}

void Feeder::end_batch() {
  record(slots_[next_].done, stream_);
  next_ = (next_ + 1) % slots_.size();
}

}  // namespace gpurun::cuda
