#include "tests/simulated_gpu/nccl/exchange.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

namespace gpurun::simulated {
namespace {

/// What an ncclUniqueId holds: where /proc shows the memory, and how to recognise it. With a
/// network, the token names a file there.
struct Address {
  pid_t process;
  int file;
  std::uint64_t token;
};

/// Empty without a network.
std::string network_file(std::uint64_t token) {
  const char* folder = std::getenv("GPURUN_SIMULATED_NETWORK");
  return folder != nullptr ? std::string(folder) + "/nccl-" + std::to_string(token) : "";
}

/// Each rank holds a lock on one byte, which the kernel releases when its process ends.
struct flock lock_of(int rank) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

}  // namespace

/// Starts as zeros, and takes memory only where it is written.
struct Exchange::Shared {
  struct Rank {
    std::atomic<bool> joined, closed;
    std::atomic<std::uint64_t> rounds;
    Member member;
    // Two of each: a rank gets at most one round ahead of one that is still reading.
    Collective collectives[2];
    alignas(64) std::byte pieces[2][kPieceBytes];
  };

  std::uint64_t token;
  Rank ranks[kMaxRanks];
};

std::optional<ncclUniqueId> Exchange::create() {
  Address address{.process = getpid()};
  constexpr ssize_t kTokenBytes = sizeof address.token;
  if (getrandom(&address.token, kTokenBytes, 0) != kTokenBytes) return std::nullopt;
  const std::string path = network_file(address.token);
  address.file = path.empty() ? memfd_create("simulated-nccl", MFD_CLOEXEC)
                              : ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (address.file < 0) return std::nullopt;
  if (ftruncate(address.file, sizeof(Shared)) != 0 ||
      pwrite(address.file, &address.token, kTokenBytes, 0) != kTokenBytes) {
    close(address.file);
    return std::nullopt;
  }
  ncclUniqueId id{};
  // At the end, so that an id that was cut short leads nowhere.
  std::memcpy(std::end(id.internal) - sizeof address, &address, sizeof address);
  return id;
}

std::unique_ptr<Exchange> Exchange::open(const ncclUniqueId& id, int rank) {
  Address address{};
  std::memcpy(&address, std::end(id.internal) - sizeof address, sizeof address);
  std::string path = network_file(address.token);
  if (path.empty())
    path = "/proc/" + std::to_string(address.process) + "/fd/" + std::to_string(address.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  std::uint64_t token = 0;
  void* memory = MAP_FAILED;
  if (pread(file, &token, sizeof token, 0) > 0 && token == address.token) {
    memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  if (memory != MAP_FAILED)
    return std::unique_ptr<Exchange>(new Exchange(file, static_cast<Shared*>(memory), rank));
  close(file);
  return nullptr;
}

Exchange::~Exchange() {
  if (joined_) shared_->ranks[rank_].closed = true;
  munmap(shared_, sizeof(Shared));
  close(file_);
}

bool Exchange::join(const Member& member) {
  Shared::Rank& mine = shared_->ranks[rank_];
  struct flock lock = lock_of(rank_);
  if (fcntl(file_, F_OFD_SETLK, &lock) != 0 || mine.joined) return false;
  mine.member = member;
  mine.joined = joined_ = true;
  return true;
}

std::optional<Member> Exchange::member(int rank) const {
  if (!shared_->ranks[rank].joined) return std::nullopt;
  return shared_->ranks[rank].member;
}

bool Exchange::gone(int rank) const {
  struct flock lock = lock_of(rank);
  return rank != rank_ && shared_->ranks[rank].joined && fcntl(file_, F_OFD_GETLK, &lock) == 0 &&
         lock.l_type == F_UNLCK;
}

bool Exchange::died(int rank) const { return gone(rank) && !shared_->ranks[rank].closed; }

std::uint64_t Exchange::round() const { return shared_->ranks[rank_].rounds; }

void Exchange::post(const Collective& collective, const void* piece, std::size_t bytes) {
  Shared::Rank& mine = shared_->ranks[rank_];
  const std::uint64_t next = round() + 1;
  mine.collectives[next % 2] = collective;
  std::memcpy(mine.pieces[next % 2], piece, bytes);
  mine.rounds = next;
}

bool Exchange::posted(int rank) const { return shared_->ranks[rank].rounds >= round(); }

const Collective& Exchange::collective(int rank) const {
  return shared_->ranks[rank].collectives[round() % 2];
}

const void* Exchange::piece(int rank) const { return shared_->ranks[rank].pieces[round() % 2]; }

}  // namespace gpurun::simulated
