#define OMPI_SKIP_MPICXX
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/core/error.h"
#include "trainer/comm/communicator.h"

namespace gpurun {
namespace {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error({.fault = Fault::peer_lost,
               .cause = fmt::format("{} failed: {}", call, text.data()),
               .remedy = "see the other ranks' logs for the first failure"});
}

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
  MpiCommunicator() {
    // Other threads compute and send heartbeats, but only this one calls MPI.
    int provided = 0;
    const WaitingForPeers waiting;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_), "MPI_Comm_size");
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(std::span<float> values) override { sum_as(values, MPI_FLOAT); }
  void sum(std::span<double> values) override { sum_as(values, MPI_DOUBLE); }

  void start(CollectiveKind kind, std::span<float> values) override {
    enter_collective();
    if (kind == CollectiveKind::reduce_scatter) {
      start_scatter(values);
      return;
    }
    if (kind == CollectiveKind::all_gather) {
      check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values.data(),
                           static_cast<int>(values.size() / size_), MPI_FLOAT, MPI_COMM_WORLD,
                           &started_.emplace_back()),
            "MPI_Iallgather");
      return;
    }
    in_pieces(values, [&](float* data, int count) {
      check(MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                           &started_.emplace_back()),
            "MPI_Iallreduce");
    });
  }

  void advance() override {
    if (started_.empty()) return;
    int done = 0;
    check(MPI_Testall(pending(), started_.data(), &done, MPI_STATUSES_IGNORE), "MPI_Testall");
    if (done != 0) started_.clear();
  }

  void finish() override {
    const WaitingForPeers waiting;
    check(MPI_Waitall(pending(), started_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
    started_.clear();
  }

  void broadcast(std::span<std::byte> bytes) override {
    enter_collective();
    const WaitingForPeers waiting;
    in_pieces(bytes, [](std::byte* data, int count) {
      check(MPI_Bcast(data, count, MPI_BYTE, 0, MPI_COMM_WORLD), "MPI_Bcast");
    });
  }

  void close() override {
    enter_collective();
    check(MPI_Finalize(), "MPI_Finalize");
  }

 private:
  [[nodiscard]] int pending() const { return static_cast<int>(started_.size()); }

  /// In place, MPI's own reduce-scatter would put the sum over the first rank's piece.
  void start_scatter(std::span<float> values) {
    const std::size_t each = values.size() / size_;
    for (int owner = 0; owner < size_; ++owner) {
      in_pieces(values.subspan(owner * each, each), [&](float* data, int count) {
        const bool own = owner == rank_;
        check(MPI_Ireduce(own ? MPI_IN_PLACE : data, own ? data : nullptr, count, MPI_FLOAT,
                          MPI_SUM, owner, MPI_COMM_WORLD, &started_.emplace_back()),
              "MPI_Ireduce");
      });
    }
  }

  template <typename T>
  void sum_as(std::span<T> values, MPI_Datatype type) {
    enter_collective();
    const WaitingForPeers waiting;
    in_pieces(values, [&](T* data, int count) {
      check(MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD),
            "MPI_Allreduce");
    });
  }

  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> started_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator() {
  return std::make_unique<MpiCommunicator>();
}

}  // namespace gpurun
