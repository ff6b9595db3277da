#include "trainer/data/store/locks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <fstream>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/error.h"
#include "common/core/paths.h"
#include "trainer/data/store/hash.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The same for all processes that see each other's ids.
const std::string& host_tag() {
  static const std::string tag = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code error;
    Hash hash;
    hash.add(boot);
    hash.add(fs::read_symlink("/proc/self/ns/pid", error).native());
    if (boot.empty() || error) hash.add(std::random_device()());
    return hash.digest().substr(0, 12) + "-";
  }();
  return tag;
}

/// A lock file of this age is not waited for at all. It allows for clocks that differ between
/// hosts.
constexpr std::time_t kStaleSeconds = 300;

/// A lock file's lines: the owner's tag, the owner in words, and a count of its heartbeats.
std::string lock_text(std::int64_t beats) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}\nprocess {} on {}\n{}\n", owner_tag(), ::getpid(), host.data(), beats);
}

std::string holder_in(const std::string& text) {
  const std::size_t start = text.find('\n') + 1;
  return text.substr(start, text.find('\n', start) - start);
}

/// Opening it anew is what makes NFS fetch the latest content.
Descriptor open_lock(const fs::path& lock) {
  return Descriptor(::open(lock.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
}

std::string text_of(const Descriptor& file) {
  std::array<char, 512> bytes{};
  const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), 0);
  return {bytes.data(), count > 0 ? static_cast<std::size_t>(count) : 0};
}

/// Spares a newer lock file that has taken the name.
void remove_own(const fs::path& lock, const Descriptor& file) {
  struct stat named {};
  struct stat own {};
  if (::lstat(lock.c_str(), &named) == 0 && ::fstat(file.get(), &own) == 0 &&
      named.st_ino == own.st_ino) {
    ::unlink(lock.c_str());
  }
}

}  // namespace

bool may_be_shared_between_hosts(int descriptor) {
  // NFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, Weka, AFS, CIFS, SMB 2, 9P and FUSE.
  constexpr auto kTypes = std::to_array<std::uint32_t>(
      {0x6969, 0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400, 0xaad7aaea, 0x18031977, 0x5346414f,
       0xff534d42, 0xfe534d42, 0x01021997, 0x65735546});
  struct statfs status {};
  return ::fstatfs(descriptor, &status) != 0 ||
         std::ranges::count(kTypes, static_cast<std::uint32_t>(status.f_type)) > 0;
}

std::string owner_tag() { return fmt::format("{}{}", host_tag(), ::getpid()); }

bool owner_has_ended(std::string_view text) {
  if (!text.starts_with(host_tag())) return false;
  pid_t owner = 0;
  std::from_chars(text.data() + host_tag().size(), text.data() + text.size(), owner);
  return owner > 0 && ::kill(owner, 0) != 0 && errno == ESRCH;
}

LockState lock_state_of(int descriptor) {
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? LockState::held : LockState::unknown;
  }
  return may_be_shared_between_hosts(descriptor) ? LockState::unknown : LockState::idle;
}

fs::path lock_path_of(fs::path store) { return store.replace_extension(".claim"); }

bool remove_lock_if_abandoned(const fs::path& lock) {
  const Descriptor file = open_lock(lock);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return errno == ENOENT;
  // Its owner locks it before writing to it.
  const std::string text = text_of(file);
  if (std::time(nullptr) - status.st_mtim.tv_sec < kStaleSeconds &&
      (text.empty() || (!owner_has_ended(text) && lock_state_of(file.get()) != LockState::idle))) {
    return false;
  }
  remove_own(lock, file);
  return !path_exists(lock);
}

StoreLock::StoreLock(const fs::path& store, const std::function<void(const std::string&)>& waiting,
                     std::chrono::milliseconds timeout)
    : path_(lock_path_of(store)) {
  std::optional<std::string> seen;
  Clock::time_point changed;
  bool announced = false;
  while (true) {
    // Unlike flock, O_EXCL holds between the hosts of every NFS since version 3.
    file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file_) break;
    if (errno != EEXIST) throw_errno(store.parent_path().string(), "write to it");
    const bool gone = remove_lock_if_abandoned(path_);
    const std::string text = text_of(open_lock(path_));
    if (text != seen) changed = Clock::now();
    seen = text;
    if (Clock::now() - changed > timeout) {
      if (::unlink(path_.c_str()) != 0 && errno != ENOENT) {
        throw_errno(path_.string(), "remove it");
      }
      seen.reset();
    } else if (!gone && !text.empty() && !std::exchange(announced, true)) {
      waiting(holder_in(text));
    }
    std::this_thread::sleep_for(gone ? 1ms : 50ms);
  }
  ::flock(file_.get(), LOCK_SH | LOCK_NB);
  const std::string text = lock_text(0);
  if (::write(file_.get(), text.data(), text.size()) < 0) {
    const int cause = errno;
    remove_own(path_, file_);
    errno = cause;
    throw_errno(store.parent_path().string(), "write to it");
  }
  heartbeat_ = std::jthread([this](const std::stop_token& stop) { send_heartbeats(stop); });
}

StoreLock::~StoreLock() {
  heartbeat_.request_stop();
  heartbeat_.join();
  remove_own(path_, file_);
}

void StoreLock::send_heartbeats(const std::stop_token& stop) const {
  sigset_t signals;
  ::sigfillset(&signals);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  std::chrono::nanoseconds shown{};
  std::int64_t beats = 0;
  while (!timer.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) {
    // A process that hangs on a dead disk is alive, but its other threads use no time.
    const auto worked = cpu_time_of_other_threads();
    if (worked - shown < 1ms) continue;
    shown = worked;
    const std::string text = lock_text(++beats);
    if (::pwrite(file_.get(), text.data(), text.size(), 0) < 0) continue;
    // This sends the text to an NFS server, as any close does, and does not wait for a local disk.
    const Descriptor copy(::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  }
}

}  // namespace gpurun
