#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "common/core/descriptor.h"

// How processes that share a cache, perhaps across hosts, tell that a file is in use.
namespace gpurun {

[[nodiscard]] bool may_be_shared_between_hosts(int descriptor);

/// Names this process among all that share a folder, in letters, digits and one dash.
[[nodiscard]] std::string owner_tag();
/// Whether `text` starts with the tag of a process that has ended. That is known only on the same
/// host, outside other containers.
[[nodiscard]] bool owner_has_ended(std::string_view text);

/// What a file's lock says about the processes that use it.
enum class LockState { held, idle, unknown };
/// Where its use is unknown, a file counts as idle after this long.
inline constexpr std::int64_t kUnusedSeconds = 86'400;
/// On a network file system, locks may be missing or may hold on one host only, so that finding
/// none proves nothing. `descriptor` is open for writing, and keeps the lock if it gets it.
[[nodiscard]] LockState lock_state_of(int descriptor);

/// Tells other jobs, on any host that shares the folder, that this process is preparing a store,
/// so that they wait for it. It only saves work: two jobs that both prepare do each other no harm.
///
/// It is a file beside the store, which changes every second in which its process computes.
class StoreLock {
 public:
  static constexpr std::chrono::seconds kTimeout{20};

  /// Waits while another process has the lock file, until that ends or has done nothing for
  /// `timeout`. `waiting` is given that process, as "process 42 on n1", once. A folder that cannot
  /// be written to is an Error of `Fault::system`.
  StoreLock(const std::filesystem::path& store,
            const std::function<void(const std::string& holder)>& waiting,
            std::chrono::milliseconds timeout = kTimeout);
  StoreLock(const StoreLock&) = delete;
  StoreLock& operator=(const StoreLock&) = delete;
  ~StoreLock();

 private:
  void send_heartbeats(const std::stop_token& stop) const;

  std::filesystem::path path_;
  Descriptor file_;
  std::jthread heartbeat_;
};

[[nodiscard]] std::filesystem::path lock_path_of(std::filesystem::path store);
/// Removes a lock file that its process has left behind. Returns whether the lock file is gone.
bool remove_lock_if_abandoned(const std::filesystem::path& lock);

}  // namespace gpurun
