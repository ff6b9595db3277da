#include "runner/mirror/store.h"

#include <csignal>
#include <utility>

namespace gpurun {

std::chrono::seconds MirrorStore::timeout_for(const FileSizes& files) {
  constexpr std::int64_t kLeastBytesPerSecond = 50'000;
  std::chrono::seconds timeout = std::chrono::minutes(5);
  for (const auto& [path, bytes] : files)
    timeout += std::chrono::seconds(1 + bytes / kLeastBytesPerSecond);
  return timeout;
}

std::unique_ptr<MirrorStore> open_mirror_store(const std::string& address,
                                               MirrorStore::Check check) {
  return is_remote(address) ? rclone_store(address, std::move(check))
                            : folder_store(address, std::move(check));
}

std::string address_below(const std::string& address, const std::string& path) {
  const bool is_open = address.ends_with('/') || (is_remote(address) && address.ends_with(':'));
  return is_open || path.empty() ? address + path : address + '/' + path;
}

std::thread thread_without_signals(std::function<void()> work) {
  // A thread inherits the mask, so there is no moment at which it could take one.
  struct Blocked {
    sigset_t before{};
    Blocked() {
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  return std::thread(std::move(work));
}

}  // namespace gpurun
