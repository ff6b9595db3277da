#include "trainer/pretrained/hub/download.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "trainer/pretrained/hub/file_hash.h"

namespace gpurun::hub {
namespace {

namespace fs = std::filesystem;

/// Whether `path` still names the open file.
bool is_named(const Descriptor& file, const fs::path& path) {
  struct stat open {};
  struct stat named {};
  return ::fstat(file.get(), &open) == 0 && ::lstat(path.c_str(), &named) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

class Download {
 public:
  Download(const RemoteFile& file, Client& client, const Cache& cache, const Settings& settings)
      : file_(file),
        client_(client),
        cache_(cache),
        settings_(settings),
        blob_(cache.blob(file.hash)),
        partial_(blob_.string() + ".incomplete"),
        target_(cache.snapshot(file.commit) / file.name) {}

  void run() {
    cache_.write([&] {
      cache_.prepare(file_.commit);
      make_folders(target_.parent_path());
      make_folders(cache_.lock(file_.hash).parent_path());
    });
    const Descriptor lock = take_lock();
    if (path_exists(target_)) return;
    // Python checks only a download's size.
    const Descriptor blob(::open(blob_.c_str(), O_RDONLY | O_CLOEXEC));
    const bool reused = blob && is_right(blob, blob_);
    // What an earlier run left may be wrong, so a resumed download gets a second try.
    if (!reused && !fetch_blob(path_exists(partial_)) && !fetch_blob(false)) {
      throw Error({Fault::system, partial_.string(), "another process keeps replacing this file",
                   "run it again when that has ended"});
    }
    cache_.write([&] { link_blob(reused); });
  }

 private:
  [[nodiscard]] Progress progress(std::int64_t done, std::string_view waiting_for = "") const {
    return {file_.name, done, file_.size.value_or(0), waiting_for};
  }

  [[nodiscard]] bool is_right(const Descriptor& file, const fs::path& path) const {
    const Progress whole = progress(::lseek(file.get(), 0, SEEK_END));
    return has_hash(file, path, file_.hash, [&] { client_.report(whole); });
  }

  /// Python's partial files have a random part in their names.
  [[nodiscard]] std::int64_t bytes_of_others() const {
    std::int64_t bytes = 0;
    for (const fs::path& path : list_folder(blob_.parent_path())) {
      struct stat status {};
      if (path.filename().string().starts_with(file_.hash) && ::stat(path.c_str(), &status) == 0) {
        bytes += status.st_size;
      }
    }
    return bytes;
  }

  /// The flock that Python takes. Where the file system has none, it goes on without.
  [[nodiscard]] Descriptor take_lock() const {
    using Clock = std::chrono::steady_clock;
    const fs::path path = cache_.lock(file_.hash);
    Clock::time_point deadline = Clock::now() + settings_.lock_timeout;
    for (std::int64_t seen = 0; Clock::now() < deadline;) {
      Descriptor lock;
      cache_.write([&] {
        lock = Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
        if (!lock && errno == EACCES && path_exists(path)) {  // It is another user's.
          lock = Descriptor(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        }
        if (!lock) throw_errno(path.string(), "create the file");
      });
      ::fchmod(lock.get(), 0664);  // As Python does, so that a group's members can all take it.
      // Some versions of Python's filelock remove the file as they release it.
      const bool locked = ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
      if (locked ? is_named(lock, path) : errno != EWOULDBLOCK && errno != EACCES) return lock;
      if (const std::int64_t bytes = bytes_of_others(); bytes != seen) {
        seen = bytes;
        deadline = Clock::now() + settings_.lock_timeout;
      }
      client_.pause(Settings::Duration(100),
                    progress(std::min(seen, file_.size.value_or(seen)), "another process"));
    }
    throw Error(
        {Fault::missing_resource, path.string(),
         fmt::format("another process has this lock, and has fetched nothing of {} for {}",
                     escape(file_.name),
                     format_seconds(std::chrono::duration<double>(settings_.lock_timeout).count())),
         "end that process, which `fuser` of this file names, and run it again"});
  }

  [[nodiscard]] Descriptor open_partial() const {
    constexpr int kFlags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    Descriptor partial(::open(partial_.c_str(), kFlags, 0666));
    if (!partial && path_exists(partial_) && ::unlink(partial_.c_str()) == 0) {  // Another user's.
      partial = Descriptor(::open(partial_.c_str(), kFlags, 0666));
    }
    if (!partial) throw_errno(partial_.string(), "create the file");
    return partial;
  }

  void check_room() const {
    struct stat partial {};
    const std::int64_t have = ::stat(partial_.c_str(), &partial) == 0 ? partial.st_size : 0;
    const std::int64_t needed = file_.size.value_or(0) - have;
    struct statvfs disk {};
    // Some network file systems state no size at all.
    if (::statvfs(blob_.parent_path().c_str(), &disk) != 0 || disk.f_blocks == 0) return;
    const double room = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
    if (static_cast<double>(needed) <= room) return;
    throw Error({Fault::system, cache_.root().string(),
                 fmt::format("{} needs {}, and this disk has {} free", escape(file_.name),
                             format_bytes(needed), format_bytes(static_cast<std::int64_t>(room)))});
  }

  /// Gives up what has come if `action` fails, so that a disk is not left full.
  void write_partial(const std::function<void()>& action) const {
    try {
      cache_.write(action);
    } catch (const Error&) {
      ::unlink(partial_.c_str());
      throw;
    }
  }

  [[noreturn]] void refuse_content(std::string_view cause) const {
    ::unlink(partial_.c_str());
    throw Error(
        {Fault::invalid_data, target_.string(),
         fmt::format("the download {}, and was discarded", cause),
         "run it again; if this recurs, a proxy or the mirror in HF_ENDPOINT changes files"});
  }

  /// Returns false if it is to be tried again. Where locks do not hold between hosts, two may write
  /// the partial file at once. So each writes at its own offsets, and neither ever shortens it.
  [[nodiscard]] bool fetch_blob(bool resumed) const {
    Descriptor partial;
    cache_.write([&] {
      check_room();
      partial = open_partial();
    });
    const auto write = [&](std::int64_t offset, std::string_view bytes) {
      if (file_.size && offset + std::ssize(bytes) > *file_.size) {
        refuse_content(fmt::format("is longer than the {} that the hub gives as its size",
                                   format_bytes(*file_.size)));
      }
      write_partial([&] {
        if (::lseek(partial.get(), offset, SEEK_SET) < 0) throw_errno(partial_.string(), "write");
        append_to_large_file(partial, bytes, partial_.string());
      });
    };
    const std::int64_t have = ::lseek(partial.get(), 0, SEEK_END);
    try {
      if (!file_.size || have < *file_.size) client_.download(file_, have, write);
    } catch (...) {
      if (::lseek(partial.get(), 0, SEEK_END) == 0) ::unlink(partial_.c_str());
      throw;
    }
    if (!is_right(partial, partial_)) {
      if (!resumed) refuse_content("does not have the hash " + file_.hash);
      ::unlink(partial_.c_str());
      return false;
    }
    write_partial([&] { sync_file(partial, partial_.string()); });
    if (!is_named(partial, partial_)) return is_named(partial, blob_);
    cache_.write([&] {
      if (::rename(partial_.c_str(), blob_.c_str()) != 0 && !is_named(partial, blob_)) {
        throw_errno(blob_.string(), "create the file");
      }
    });
    return true;
  }

  void link_blob(bool reused) const {
    if (settings_.symlinks) {
      const fs::path link = blob_.lexically_relative(target_.parent_path());
      if (!path_exists(target_)) ::unlink(target_.c_str());  // A link whose blob has been removed.
      if (::symlink(link.c_str(), target_.c_str()) == 0 || errno == EEXIST) return;
      if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) {
        throw_errno(target_.string(), "create the link");
      }
    }
    // Without links a snapshot holds the file itself. A blob that was there may have other users.
    if (reused) {
      write_atomically(target_, MappedFile(blob_, Fault::system).text());
    } else if (::rename(blob_.c_str(), target_.c_str()) != 0) {
      throw_errno(target_.string(), "create the file");
    }
  }

  const RemoteFile& file_;
  Client& client_;
  const Cache& cache_;
  const Settings& settings_;
  fs::path blob_;
  fs::path partial_;
  fs::path target_;
};

}  // namespace

void download_to_cache(const RemoteFile& file, Client& client, const Cache& cache,
                       const Settings& settings) {
  Download(file, client, cache, settings).run();
}

}  // namespace gpurun::hub
