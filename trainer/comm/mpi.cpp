#define OMPI_SKIP_MPICXX
#include <fmt/core.h>
#include <mpi.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include "trainer/comm/communicator.h"
#include "trainer/comm/waiting.h"
#include "trainer/core/error.h"

namespace gpurun {
namespace {

std::atomic<bool> waiting = false;

/// Marks a call that waits for the other ranks.
struct Wait {
  Wait() { waiting.store(true, std::memory_order_relaxed); }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() { waiting.store(false, std::memory_order_relaxed); }
};

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(Diagnosis{.fault = Fault::peer_lost,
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

bool holds_on_all_ranks(bool here) {
  int all = static_cast<int>(here);
  check(MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD), "MPI_Allreduce");
  return all != 0;
}

/// Where Open MPI cannot make a window's file, one rank gives up and the others wait for it.
bool has_room_for_window(MPI_Aint bytes) {
  const char* folder = std::getenv("OMPI_MCA_osc_sm_backing_directory");
  struct statvfs disk {};
  return ::statvfs(folder != nullptr ? folder : "/dev/shm", &disk) == 0 &&
         static_cast<MPI_Aint>(disk.f_bavail * disk.f_frsize) > 2 * bytes;
}

/// Sums through memory that all ranks share, which copies less than Open MPI's messages do. Each
/// rank adds up one piece of the values, in a fixed order, and the others fetch it.
class SharedSums {
 public:
  /// Nothing, unless all ranks are on one host and get the memory.
  static std::optional<SharedSums> open(int rank, int size) {
    MPI_Comm host = MPI_COMM_NULL;
    int neighbours = 0;
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
          "MPI_Comm_split_type");
    check(MPI_Comm_size(host, &neighbours), "MPI_Comm_size");
    check(MPI_Comm_free(&host), "MPI_Comm_free");
    if (neighbours != size || !holds_on_all_ranks(has_room_for_window(size * kTrayBytes)))
      return std::nullopt;

    SharedSums sums(rank, size);
    void* own = nullptr;
    const int status =
        MPI_Win_allocate_shared(kTrayBytes, sizeof(float), MPI_INFO_NULL, MPI_COMM_WORLD,
                                static_cast<void*>(&own), &sums.window_);
    if (!holds_on_all_ranks(status == MPI_SUCCESS)) return std::nullopt;
    sums.trays_ = static_cast<float*>(own) - rank * kTray;  // A window's parts are contiguous.
    return sums;
  }

  void sum(std::span<float> values) {
    const std::ptrdiff_t most = place_ * size_;
    for (std::ptrdiff_t done = 0; done < std::ssize(values); done += most) {
      sum_round(values.data() + done, std::min(most, std::ssize(values) - done));
    }
  }

  void close() { check(MPI_Win_free(&window_), "MPI_Win_free"); }

 private:
  /// A rank's tray has a place for each rank's piece, and stays in the cache.
  static constexpr std::ptrdiff_t kTray = std::ptrdiff_t{128} << 10;
  static constexpr MPI_Aint kTrayBytes = kTray * sizeof(float);

  SharedSums(int rank, int size) : rank_(rank), size_(size), place_(kTray / size) {}

  [[nodiscard]] float* place(int tray, int owner) const {
    return trays_ + tray * kTray + owner * place_;
  }

  static void meet() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    check(MPI_Barrier(MPI_COMM_WORLD), "MPI_Barrier");
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  /// No place is written in the phase that follows the one in which it is read.
  void sum_round(float* values, std::ptrdiff_t count) {
    const auto start = [&](int owner) { return values + count * owner / size_; };
    for (int owner = 0; owner < size_; ++owner) {
      if (owner != rank_) std::copy(start(owner), start(owner + 1), place(rank_, owner));
    }
    meet();
    float* const own = start(rank_);
    const std::ptrdiff_t length = start(rank_ + 1) - own;
    for (int tray = 0; tray < size_; ++tray) {
      if (tray != rank_) std::transform(own, own + length, place(tray, rank_), own, std::plus<>());
    }
    std::copy_n(own, length, place(rank_, rank_));
    meet();
    for (int owner = 0; owner < size_; ++owner) {
      if (owner != rank_)
        std::copy_n(place(owner, owner), start(owner + 1) - start(owner), start(owner));
    }
  }

  int rank_, size_;
  std::ptrdiff_t place_;
  MPI_Win window_ = MPI_WIN_NULL;
  float* trays_ = nullptr;
};

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    // Other threads compute and send heartbeats, but only this one calls MPI.
    int provided = 0;
    const Wait wait;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_), "MPI_Comm_size");
    shared_ = SharedSums::open(rank_, size_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(std::span<float> values) override {
    if (!shared_) {
      sum_as(values, MPI_FLOAT);
      return;
    }
    enter_collective();
    const Wait wait;
    shared_->sum(values);
  }
  void sum(std::span<double> values) override { sum_as(values, MPI_DOUBLE); }

  void start_sum(std::span<float> values) override {
    enter_collective();
    // On one host the processors do the copying, so to start early would only make them wait.
    if (shared_) {
      put_off_.push_back(values);
      return;
    }
    in_pieces(values, [&](float* data, int count) {
      check(MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                           &started_.emplace_back()),
            "MPI_Iallreduce");
    });
  }

  void advance_sums() override {
    if (started_.empty()) return;
    int done = 0;
    check(MPI_Testall(pending(), started_.data(), &done, MPI_STATUSES_IGNORE), "MPI_Testall");
    if (done != 0) started_.clear();
  }

  void finish_sums() override {
    const Wait wait;
    if (shared_) {
      for (const std::span<float> values : put_off_) shared_->sum(values);
      put_off_.clear();
    }
    check(MPI_Waitall(pending(), started_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
    started_.clear();
  }

  void broadcast(std::span<std::byte> bytes) override {
    enter_collective();
    const Wait wait;
    in_pieces(bytes, [](std::byte* data, int count) {
      check(MPI_Bcast(data, count, MPI_BYTE, 0, MPI_COMM_WORLD), "MPI_Bcast");
    });
  }

  void close() override {
    enter_collective();
    if (shared_) shared_->close();
    check(MPI_Finalize(), "MPI_Finalize");
  }

 private:
  [[nodiscard]] int pending() const { return static_cast<int>(started_.size()); }

  template <typename T>
  void sum_as(std::span<T> values, MPI_Datatype type) {
    enter_collective();
    const Wait wait;
    in_pieces(values, [&](T* data, int count) {
      check(MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD),
            "MPI_Allreduce");
    });
  }

  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> started_;
  std::optional<SharedSums> shared_;
  std::vector<std::span<float>> put_off_;
};

}  // namespace

bool waits_for_peers() { return waiting.load(std::memory_order_relaxed); }

std::unique_ptr<Communicator> make_mpi_communicator() {
  return std::make_unique<MpiCommunicator>();
}

}  // namespace gpurun
