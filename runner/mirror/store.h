#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

namespace gpurun {

/// The bytes of each file, by its path below some folder.
using FileSizes = std::map<std::string, std::int64_t>;

/// Where a mirror is kept. Folders are named by their path within it. Every call has a deadline,
/// and throws an Error if it fails.
class MirrorStore {
 public:
  /// It is called many times a second during a call, and may throw to end that.
  using Check = std::function<void()>;

  /// For the first sign of life, which the start of a run may have to wait for.
  static constexpr std::chrono::seconds kAnswerTimeout{20};

  MirrorStore() = default;
  MirrorStore(const MirrorStore&) = delete;
  MirrorStore& operator=(const MirrorStore&) = delete;
  virtual ~MirrorStore() = default;

  /// Whether the folder holds anything. This takes no longer than `kAnswerTimeout`.
  [[nodiscard]] virtual bool has(const std::string& folder) = 0;
  /// All files at any depth; none if the folder is absent.
  [[nodiscard]] virtual FileSizes list(const std::string& folder) = 0;
  virtual void upload(const std::filesystem::path& from, const std::string& folder,
                      const FileSizes& files) = 0;
  /// A file that is absent is left out.
  virtual void download(const std::string& folder, const std::filesystem::path& to,
                        const FileSizes& files) = 0;
  /// Removes its file `first`, unless that is empty, and then the rest.
  virtual void remove(const std::string& folder, const std::string& first) = 0;

 protected:
  /// Only a store that has all but stopped takes longer.
  [[nodiscard]] static std::chrono::seconds timeout_for(const FileSizes& files = {});
};

/// Thrown if a signal has ended rclone, which says nothing about the remote. A host that shuts down
/// does that.
struct TransferCut {};

/// `address` is an absolute folder, or an rclone remote.
[[nodiscard]] std::unique_ptr<MirrorStore> open_mirror_store(const std::string& address,
                                                             MirrorStore::Check check);
[[nodiscard]] std::unique_ptr<MirrorStore> folder_store(std::filesystem::path root,
                                                        MirrorStore::Check check);
[[nodiscard]] std::unique_ptr<MirrorStore> rclone_store(std::string remote,
                                                        MirrorStore::Check check);

[[nodiscard]] inline bool is_remote(const std::string& address) {
  return !address.starts_with('/');
}
/// The address of `path` within a mirror.
[[nodiscard]] std::string address_below(const std::string& address, const std::string& path);

/// A thread that leaves all signals to the others.
[[nodiscard]] std::thread thread_without_signals(std::function<void()> work);

}  // namespace gpurun
