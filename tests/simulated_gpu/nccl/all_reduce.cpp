#include "tests/simulated_gpu/nccl/all_reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

namespace gpurun::simulated {
namespace {

/// Each sum is rounded, as at each hop of a ring.
struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16(float value) {  // NOLINT(google-explicit-constructor): it stands in for a float.
    const auto all = std::bit_cast<std::uint32_t>(value);
    bits = std::isnan(value) ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  operator float() const {  // NOLINT(google-explicit-constructor)
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
  }
};

std::string name_of(ncclDataType_t type) {
  if (type == ncclBfloat16) return "bfloat16";
  return type == ncclFloat64 ? "float64" : "float32";
}

std::string describe(int rank, const Collective& collective) {
  return "rank " + std::to_string(rank) +
         (collective.kind == Collective::Kind::all_reduce
              ? " sums "
              : " calls " + std::string(collective.call()) + " on ") +
         std::to_string(collective.count) + " " + name_of(collective.type) +
         (collective.replayed ? " from a graph"
                              : " in its call " + std::to_string(collective.ordinal));
}

}  // namespace

Progress AllReduce::operator()() {
  Exchange& exchange = *ring_->exchange;
  if (ring_->hangs || (ring_->running && ring_->running != this)) return Progress::waiting;
  ring_->running = this;
  const bool gathers = collective_.kind == Collective::Kind::all_gather;
  const std::size_t each = piece_bytes();
  const std::size_t total = gathers ? each : bytes_of(collective_);
  while (done_ < total) {
    const std::size_t bytes = std::min(each - done_ % each, Exchange::kPieceBytes);
    if (!posted_) exchange.post(collective_, device_array<char>(source_, total) + done_, bytes);
    posted_ = true;
    for (int rank = 0; rank < ring_->size; ++rank) {
      if (!exchange.posted(rank)) return Progress::waiting;
    }
    if (!ranks_agree()) return Progress::failed;
    receive(bytes);
    posted_ = false;
    done_ += bytes;
  }
  note_read(source_, total);
  note_written(target_, gathers ? bytes_of(collective_) : each);
  done_ = 0;
  ring_->running = nullptr;
  return Progress::done;
}

std::size_t AllReduce::piece_bytes() const {
  return bytes_of(collective_) /
         (collective_.kind == Collective::Kind::all_reduce ? 1 : ring_->size);
}

void AllReduce::receive(std::size_t bytes) const {
  const std::size_t each = piece_bytes();
  if (collective_.kind == Collective::Kind::all_gather) {
    char* const all = device_array<char>(target_, bytes_of(collective_));
    for (int rank = 0; rank < ring_->size; ++rank) {
      std::copy_n(static_cast<const char*>(ring_->exchange->piece(rank)), bytes,
                  all + rank * each + done_);
    }
    return;
  }
  const auto owner = static_cast<int>(done_ / each);
  if (collective_.kind == Collective::Kind::reduce_scatter && owner != ring_->rank) return;
  void* const target = device_array<char>(target_, each) + done_ % each;
  if (collective_.type == ncclBfloat16) {
    sum<BFloat16>(target, bytes);
  } else if (collective_.type == ncclFloat64) {
    sum<double>(target, bytes);
  } else {
    sum<float>(target, bytes);
  }
}

bool AllReduce::ranks_agree() const {
  for (int rank = 0; rank < ring_->size; ++rank) {
    const Collective& theirs = ring_->exchange->collective(rank);
    if (theirs == collective_) continue;
    report_broken_rule(collective_.call(),
                       describe(ring_->rank, collective_) + " while " + describe(rank, theirs));
    return false;
  }
  return true;
}

template <typename T>
void AllReduce::sum(void* target, std::size_t bytes) const {
  T* const sums = static_cast<T*>(target);
  const std::size_t count = bytes / sizeof(T);
  const auto piece = [&](int rank) { return static_cast<const T*>(ring_->exchange->piece(rank)); };
  std::copy_n(piece(0), count, sums);
  for (int rank = 1; rank < ring_->size; ++rank) {
    std::transform(sums, sums + count, piece(rank), sums, std::plus<>());
  }
  if (ring_->wrong) std::for_each(sums, sums + count, [](T& value) { value = value + 1; });
}

}  // namespace gpurun::simulated
