#include "trainer/comm/local.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/core/error.h"
#include "trainer/comm/communicator.h"
#include "trainer/comm/shared_sums.h"

namespace gpurun {
namespace {

struct Unmap {
  std::size_t bytes = 0;
  void operator()(std::byte* start) const { ::munmap(start, bytes); }
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// Every rank sets the same size, so only the first changes anything.
Mapping map_buffers(const Descriptor& memory, int size) {
  const std::size_t bytes = static_cast<std::size_t>(size) * SharedSums::kBufferBytes;
  if (::ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) {
    throw_errno("", "size the memory that the workers share");
  }
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (start == MAP_FAILED) throw_errno("", "map the memory that the workers share");
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

/// Each rank locks the byte of its number, and the kernel lets go of that however the rank ends.
/// Returns whether another process holds it.
bool lock_byte(const Descriptor& memory, int operation, int rank) {
  struct flock byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
  if (::fcntl(memory.get(), operation, &byte) != 0) {
    throw_errno("", "lock the memory that the workers share");
  }
  return operation == F_GETLK && byte.l_type != F_UNLCK;
}

class LocalCommunicator final : public Communicator {
 public:
  LocalCommunicator(Descriptor memory, int rank, int size)
      : memory_(std::move(memory)),
        buffers_(map_buffers(memory_, size)),
        rank_(rank),
        size_(size),
        sums_(buffers_.get(), rank, size,
              [this](int other) { return lock_byte(memory_, F_GETLK, other); }) {
    lock_byte(memory_, F_SETLK, rank);
    const WaitingForPeers waiting;
    sums_.barrier();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] bool shares_memory() const override { return true; }

  void sum(std::span<float> values) override { sum_now(values); }
  void sum(std::span<double> values) override { sum_now(values); }

  /// To start early would only make the ranks wait for each other.
  void start(CollectiveKind kind, CollectiveValues values) override {
    enter_collective();
    deferred_.emplace_back(kind, values);
  }

  void advance() override {}

  void finish() override {
    const WaitingForPeers waiting;
    for (const auto& [kind, values] : deferred_) sums_.run(kind, values);
    deferred_.clear();
  }

  void broadcast(std::span<std::byte> bytes) override {
    enter_collective();
    const WaitingForPeers waiting;
    sums_.broadcast(bytes);
  }

  /// What the others have yet to read stays as long as any of them maps it.
  void close() override {}

 private:
  template <typename T>
  void sum_now(std::span<T> values) {
    enter_collective();
    const WaitingForPeers waiting;
    sums_.sum(values);
  }

  Descriptor memory_;
  Mapping buffers_;
  int rank_;
  int size_;
  SharedSums sums_;
  std::vector<std::pair<CollectiveKind, CollectiveValues>> deferred_;
};

}  // namespace

std::unique_ptr<Communicator> make_local_communicator(Descriptor memory, int rank, int size) {
  return std::make_unique<LocalCommunicator>(std::move(memory), rank, size);
}

}  // namespace gpurun
