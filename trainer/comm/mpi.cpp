#define OMPI_SKIP_MPICXX
#include <fmt/core.h>
#include <mpi.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <vector>

#include "trainer/comm/communicator.h"
#include "trainer/comm/shared_sums.h"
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

bool is_on_one_host(int size) {
  MPI_Comm host = MPI_COMM_NULL;
  int neighbours = 0;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
        "MPI_Comm_split_type");
  check(MPI_Comm_size(host, &neighbours), "MPI_Comm_size");
  check(MPI_Comm_free(&host), "MPI_Comm_free");
  return neighbours == size;
}

/// Another rank may need this one's help to finish an earlier call.
void let_mpi_advance() {
  int found = 0;
  check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE),
        "MPI_Iprobe");
}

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
    if (is_on_one_host(size_)) share_memory();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(std::span<float> values) override { sum_as(values, MPI_FLOAT); }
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
    if (shared_) check(MPI_Win_free(&window_), "MPI_Win_free");
    check(MPI_Finalize(), "MPI_Finalize");
  }

 private:
  [[nodiscard]] int pending() const { return static_cast<int>(started_.size()); }

  /// It does nothing unless all ranks get the memory.
  void share_memory() {
    constexpr auto kTray = static_cast<MPI_Aint>(SharedSums::kTrayBytes);
    if (!holds_on_all_ranks(has_room_for_window(size_ * kTray))) return;
    std::byte* own = nullptr;
    if (MPI_Win_allocate_shared(kTray, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&own),
                                &window_) == MPI_SUCCESS) {
      // A window's parts are contiguous.
      shared_.emplace(own - rank_ * kTray, rank_, size_, let_mpi_advance);
    }
    if (!holds_on_all_ranks(shared_.has_value())) shared_.reset();
  }

  template <typename T>
  void sum_as(std::span<T> values, MPI_Datatype type) {
    enter_collective();
    const Wait wait;
    if (shared_) {
      shared_->sum(values);
      return;
    }
    in_pieces(values, [&](T* data, int count) {
      check(MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD),
            "MPI_Allreduce");
    });
  }

  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> started_;
  MPI_Win window_ = MPI_WIN_NULL;
  std::optional<SharedSums> shared_;
  std::vector<std::span<float>> put_off_;
};

}  // namespace

bool waits_for_peers() { return waiting.load(std::memory_order_relaxed); }

std::unique_ptr<Communicator> make_mpi_communicator() {
  return std::make_unique<MpiCommunicator>();
}

}  // namespace gpurun
