#include "trainer/comm/mpi_ring.h"

#include <algorithm>
#include <functional>

namespace gpurun {

void MpiRing::start(CollectiveKind kind, CollectiveValues values) {
  constexpr int kTags = 32768;  // Every MPI has so many.
  const auto add_rounds = [&]<typename T>(std::span<T> typed) {
    const std::size_t each = piece_length(typed.size(), size_);
    for (std::size_t done = 0; done < each; done += kMessageBytes / sizeof(T)) {
      waiting_.push_back({.values = values,
                          .done = done,
                          .hop = kind == CollectiveKind::all_gather ? size_ - 1 : 0,
                          .end_hop = (kind == CollectiveKind::reduce_scatter ? 1 : 2) * (size_ - 1),
                          .tag = next_tag_});
      next_tag_ = (next_tag_ + 1) % kTags;
    }
  };
  std::visit(add_rounds, values);
  fill_lanes();
}

void MpiRing::advance() {
  // A test looks at its requests first, and only then at the sockets.
  constexpr int kMostIdlePolls = 2;
  for (int idle = 0; travelling_ > 0 && idle < kMostIdlePolls;) idle = poll(false) ? 0 : idle + 1;
}

void MpiRing::finish() {
  while (travelling_ > 0) poll(true);
}

bool MpiRing::poll(bool wait) {
  int count = 0;
  std::array<int, 2 * kLanes> completed{};
  check_mpi(
      (wait ? MPI_Waitsome : MPI_Testsome)(static_cast<int>(requests_.size()), requests_.data(),
                                           &count, completed.data(), MPI_STATUSES_IGNORE),
      "a message to the next rank");
  for (std::size_t lane = 0; count > 0 && lane < kLanes; ++lane) {
    std::optional<Round>& round = lanes_[lane];
    if (!round || requests_[2 * lane] != MPI_REQUEST_NULL ||
        requests_[2 * lane + 1] != MPI_REQUEST_NULL) {
      continue;
    }
    std::visit([&](auto typed) { end_hop(lane, *round, typed); }, round->values);
    if (++round->hop < round->end_hop) {
      std::visit([&](auto typed) { begin_hop(lane, *round, typed); }, round->values);
    } else {
      round.reset();
      --travelling_;
    }
  }
  fill_lanes();
  return count > 0;
}

/// All ranks begin their rounds in one order, so the oldest always has a lane on each.
void MpiRing::fill_lanes() {
  for (std::size_t lane = 0; lane < kLanes && !waiting_.empty(); ++lane) {
    if (lanes_[lane]) continue;
    const Round& round = lanes_[lane].emplace(waiting_.front());
    waiting_.pop_front();
    ++travelling_;
    std::visit([&](auto typed) { begin_hop(lane, round, typed); }, round.values);
  }
}

template <typename T>
void MpiRing::begin_hop(std::size_t lane, const Round& round, std::span<T> values) {
  const std::span<T> out = piece_sent(round, round.hop, values);
  const std::span<T> in = piece_sent(round, round.hop + 1, values);
  const bool adds = round.hop < size_ - 1;
  check_mpi(MPI_Irecv(adds ? staged<T>(lane, round.hop) : in.data(),
                      static_cast<int>(in.size_bytes()), MPI_BYTE, (rank_ + size_ - 1) % size_,
                      round.tag, MPI_COMM_WORLD, &requests_[2 * lane]),
            "MPI_Irecv");
  check_mpi(MPI_Isend(adds && round.hop > 0 ? staged<T>(lane, round.hop - 1) : out.data(),
                      static_cast<int>(out.size_bytes()), MPI_BYTE, (rank_ + 1) % size_, round.tag,
                      MPI_COMM_WORLD, &requests_[2 * lane + 1]),
            "MPI_Isend");
}

template <typename T>
void MpiRing::end_hop(std::size_t lane, const Round& round, std::span<T> values) {
  if (round.hop >= size_ - 1) return;
  const std::span<T> own = piece_sent(round, round.hop + 1, values);
  T* const received = staged<T>(lane, round.hop);
  const bool complete = round.hop == size_ - 2;
  std::transform(own.begin(), own.end(), received, complete ? own.data() : received, std::plus<>());
}

template <typename T>
std::span<T> MpiRing::piece_sent(const Round& round, int hop, std::span<T> values) const {
  const int owner = (rank_ + 2 * size_ - 1 - hop) % size_;
  return round_of(values, size_, owner, round.done, kMessageBytes / sizeof(T));
}

template <typename T>
T* MpiRing::staged(std::size_t lane, int hop) const {
  return reinterpret_cast<T*>((*staging_)[lane].messages[hop % 2].data());
}

}  // namespace gpurun
