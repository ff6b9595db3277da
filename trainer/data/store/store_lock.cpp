#include "trainer/data/store/store_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <utility>

#include "common/core/cpu_time.h"
#include "common/core/error.h"
#include "common/core/paths.h"
#include "trainer/data/store/owner.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A claim of this age is not waited for at all. It allows for clocks that differ between hosts.
constexpr std::time_t kStaleSeconds = 300;

/// A claim's lines: the owner's tag, the owner in words, and a count of its signs of work.
std::string claim_text(std::int64_t signs) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}\nprocess {} on {}\n{}\n", owner_tag(), ::getpid(), host.data(), signs);
}

std::string holder_in(const std::string& text) {
  const std::size_t start = text.find('\n') + 1;
  return text.substr(start, text.find('\n', start) - start);
}

/// Opening it anew is what makes NFS fetch the latest content.
Descriptor open_claim(const fs::path& claim) {
  return Descriptor(::open(claim.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
}

std::string text_of(const Descriptor& file) {
  std::array<char, 512> bytes{};
  const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), 0);
  return {bytes.data(), count > 0 ? static_cast<std::size_t>(count) : 0};
}

/// Spares a newer claim that has taken the name.
void remove_own(const fs::path& claim, const Descriptor& file) {
  struct stat named {};
  struct stat own {};
  if (::lstat(claim.c_str(), &named) == 0 && ::fstat(file.get(), &own) == 0 &&
      named.st_ino == own.st_ino) {
    ::unlink(claim.c_str());
  }
}

}  // namespace

fs::path claim_of(fs::path store) { return store.replace_extension(".claim"); }

bool remove_claim_if_abandoned(const fs::path& claim) {
  const Descriptor file = open_claim(claim);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return errno == ENOENT;
  // Its owner locks it before writing to it.
  const std::string text = text_of(file);
  if (std::time(nullptr) - status.st_mtim.tv_sec < kStaleSeconds &&
      (text.empty() || (!owner_has_ended(text) && use_of(file.get()) != Use::idle))) {
    return false;
  }
  remove_own(claim, file);
  return !is_there(claim);
}

StoreLock::StoreLock(const fs::path& store, const std::function<void(const std::string&)>& waiting,
                     std::chrono::milliseconds patience)
    : path_(claim_of(store)) {
  std::optional<std::string> seen;
  Clock::time_point changed;
  bool announced = false;
  while (true) {
    // Unlike a lock, O_EXCL holds between the hosts of every NFS since version 3.
    file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file_) break;
    if (errno != EEXIST) throw_errno(store.parent_path().string(), "write to it");
    const bool gone = remove_claim_if_abandoned(path_);
    const std::string text = text_of(open_claim(path_));
    if (text != seen) changed = Clock::now();
    seen = text;
    if (Clock::now() - changed > patience) {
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
  const std::string text = claim_text(0);
  if (::write(file_.get(), text.data(), text.size()) < 0) {
    const int cause = errno;
    remove_own(path_, file_);
    errno = cause;
    throw_errno(store.parent_path().string(), "write to it");
  }
  pulse_ = std::jthread([this](const std::stop_token& stop) { show_signs_of_work(stop); });
}

StoreLock::~StoreLock() {
  pulse_.request_stop();
  pulse_.join();
  remove_own(path_, file_);
}

void StoreLock::show_signs_of_work(const std::stop_token& stop) const {
  sigset_t signals;
  ::sigfillset(&signals);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  std::chrono::nanoseconds shown{};
  std::int64_t signs = 0;
  while (!timer.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) {
    // A process that hangs on a dead disk is alive, but its other threads use no time.
    const auto worked = cpu_time_of_other_threads();
    if (worked - shown < 1ms) continue;
    shown = worked;
    const std::string text = claim_text(++signs);
    if (::pwrite(file_.get(), text.data(), text.size(), 0) < 0) continue;
    // This sends the text to an NFS server, as any close does, and does not wait for a local disk.
    const Descriptor copy(::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  }
}

}  // namespace gpurun
