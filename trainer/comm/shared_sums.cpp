#include "trainer/comm/shared_sums.h"

#include <fmt/core.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <ctime>
#include <utility>

#include "common/core/error.h"
#include "common/core/spin_pause.h"

namespace gpurun {
namespace {

constexpr std::size_t kLine = 64;
/// Several times what it takes to wake a sleeper.
constexpr std::chrono::microseconds kSpinning{500};
constexpr timespec kLongestSleep = {.tv_nsec = 5'000'000};

/// std::atomic's own waiting does not reach other processes.
void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* timeout) {
  ::syscall(SYS_futex, &word, operation, value, timeout, nullptr, 0);
}

}  // namespace

/// The first bytes of a buffer. All ranks count in that of rank 0.
struct SharedSums::Head {
  std::atomic<bool> joined;  ///< The buffer's rank has been at a barrier.
  std::atomic<int> core;     ///< On which it last came to one.
  std::atomic<int> arrived;
  std::atomic<int> sleepers;
  std::atomic<std::uint32_t> generation;
};

SharedSums::SharedSums(std::byte* buffers, int rank, int size, std::function<bool(int)> is_alive)
    : buffers_(buffers),
      rank_(rank),
      size_(size),
      place_bytes_((kBufferBytes / kLine - 1) / static_cast<std::size_t>(size) * kLine),
      is_alive_(std::move(is_alive)) {}

void SharedSums::sum(std::span<float> values) { run_rounds(CollectiveKind::all_reduce, values); }
void SharedSums::sum(std::span<double> values) { run_rounds(CollectiveKind::all_reduce, values); }

void SharedSums::run(CollectiveKind kind, CollectiveValues values) {
  std::visit([this, kind](auto typed) { this->run_rounds(kind, typed); }, values);
}

template <typename T>
void SharedSums::run_rounds(CollectiveKind kind, std::span<T> values) {
  const std::size_t most = place_bytes_ / sizeof(T);
  for (std::size_t done = 0; done < piece_length(values.size(), size_); done += most)
    run_round(kind, [&](int owner) { return round_of(values, size_, owner, done, most); });
}

/// No place is written in the phase that follows the one in which it is read.
template <typename Piece>
void SharedSums::run_round(CollectiveKind kind, const Piece& piece) {
  const bool scatters = kind != CollectiveKind::all_gather;
  const bool gathers = kind != CollectiveKind::reduce_scatter;
  const std::span own = piece(rank_);
  const auto place = [&](int buffer, int owner) {
    return reinterpret_cast<decltype(own.data())>(buffers_ + buffer * kBufferBytes + kLine +
                                                  owner * place_bytes_);
  };
  for (int owner = 0; scatters && owner < size_; ++owner) {
    if (owner != rank_) std::ranges::copy(piece(owner), place(rank_, owner));
  }
  barrier();
  for (int buffer = 0; scatters && buffer < size_; ++buffer) {
    if (buffer != rank_)
      std::transform(own.begin(), own.end(), place(buffer, rank_), own.begin(), std::plus<>());
  }
  if (gathers) std::ranges::copy(own, place(rank_, rank_));
  barrier();
  for (int owner = 0; gathers && owner < size_; ++owner) {
    if (owner != rank_) std::copy_n(place(owner, owner), piece(owner).size(), piece(owner).data());
  }
}

/// Two buffers take turns, so that rank 0 fills one while the others empty the other.
void SharedSums::broadcast(std::span<std::byte> bytes) {
  barrier();  // A rank may still be fetching the last sum.
  for (std::size_t buffer = 0; !bytes.empty(); buffer = 1 - buffer) {
    const std::span<std::byte> piece = bytes.first(std::min(bytes.size(), kBufferBytes - kLine));
    std::byte* const place = buffers_ + buffer * kBufferBytes + kLine;
    if (rank_ == 0) std::ranges::copy(piece, place);
    barrier();
    if (rank_ != 0) std::copy_n(place, piece.size(), piece.begin());
    bytes = bytes.subspan(piece.size());
  }
  barrier();
}

SharedSums::Head& SharedSums::head(int buffer) const {
  static_assert(sizeof(Head) <= kLine);
  return *reinterpret_cast<Head*>(buffers_ + buffer * kBufferBytes);
}

bool SharedSums::shares_core() const {
  for (int other = 0; other < size_; ++other) {
    if (other != rank_ && head(other).core == head(rank_).core) return true;
  }
  return false;
}

void SharedSums::require_others(std::uint32_t generation) const {
  for (int other = 0; other < size_; ++other) {
    if (other == rank_ || !head(other).joined || is_alive_(other)) continue;
    if (head(0).generation != generation) return;  // It came to its last barrier, and then left.
    throw Error({.fault = Fault::peer_lost,
                 .cause = fmt::format("rank {} ended while this one waited for it", other),
                 .remedy = "see that rank's log"});
  }
}

void SharedSums::barrier() {
  Head& all = head(0);
  if (!head(rank_).joined) head(rank_).joined = true;
  if (const int core = ::sched_getcpu(); head(rank_).core != core) head(rank_).core = core;
  const std::uint32_t generation = all.generation;
  if (++all.arrived == size_) {
    all.arrived = 0;
    ++all.generation;
    if (all.sleepers > 0) futex(all.generation, FUTEX_WAKE, INT_MAX, nullptr);
    return;
  }
  if (!shares_core()) {
    const auto end = std::chrono::steady_clock::now() + kSpinning;
    while (all.generation == generation && std::chrono::steady_clock::now() < end) spin_pause();
  }
  while (all.generation == generation) {
    ++all.sleepers;
    futex(all.generation, FUTEX_WAIT, generation, &kLongestSleep);
    --all.sleepers;
    if (all.generation == generation) require_others(generation);
  }
}

}  // namespace gpurun
