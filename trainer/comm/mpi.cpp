#include <algorithm>

#include "trainer/comm/communicator.h"
#include "trainer/comm/mpi_calls.h"
#include "trainer/comm/mpi_ring.h"

namespace gpurun {
namespace {

/// Calls send(data, count) on pieces of `values`, since MPI counts with an int.
template <typename T, typename Send>
void in_pieces(std::span<T> values, const Send& send) {
  constexpr std::size_t kMost = std::size_t{1} << 27U;
  for (std::size_t done = 0; done < values.size(); done += kMost) {
    send(values.data() + done, static_cast<int>(std::min(kMost, values.size() - done)));
  }
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(int rank, int size) : rank_(rank), size_(size), ring_(rank, size) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(std::span<float> values) override {
    // For fewer, MPI's own sum is quicker, as it has fewer hops.
    constexpr std::size_t kLeastRingBytes = 64U << 10U;
    if (values.size_bytes() < kLeastRingBytes) {
      sum_as(values, MPI_FLOAT);
      return;
    }
    start(CollectiveKind::all_reduce, values);
    finish();
  }
  void sum(std::span<double> values) override { sum_as(values, MPI_DOUBLE); }

  void start(CollectiveKind kind, CollectiveValues values) override {
    enter_collective();
    if (size_ > 1) ring_.start(kind, values);
  }

  void advance() override { ring_.advance(); }

  void finish() override {
    const WaitingForPeers waiting;
    ring_.finish();
  }

  void broadcast(std::span<std::byte> bytes) override {
    enter_collective();
    const WaitingForPeers waiting;
    in_pieces(bytes, [](std::byte* data, int count) {
      check_mpi(MPI_Bcast(data, count, MPI_BYTE, 0, MPI_COMM_WORLD), "MPI_Bcast");
    });
  }

  void close() override {
    enter_collective();
    check_mpi(MPI_Finalize(), "MPI_Finalize");
  }

 private:
  template <typename T>
  void sum_as(std::span<T> values, MPI_Datatype type) {
    enter_collective();
    const WaitingForPeers waiting;
    in_pieces(values, [&](T* data, int count) {
      check_mpi(MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD),
                "MPI_Allreduce");
    });
  }

  int rank_;
  int size_;
  MpiRing ring_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator() {
  // Other threads compute and send heartbeats, but only this one calls MPI.
  int provided = 0;
  int rank = 0;
  int size = 1;
  const WaitingForPeers waiting;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  return std::make_unique<MpiCommunicator>(rank, size);
}

}  // namespace gpurun
