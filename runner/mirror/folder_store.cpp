#include <fmt/core.h>

#include <cerrno>
#include <future>
#include <set>
#include <system_error>
#include <utility>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "runner/mirror/store.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// It expires when nobody waits for the work any more.
using Wanted = std::weak_ptr<const void>;

/// A mount may fail a read, which a mapping would turn into a signal.
void copy_one_file(const fs::path& from, const fs::path& to, const Wanted& wanted) {
  const Descriptor source(::open(from.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!source && errno == ENOENT) return;
  if (!source) throw_errno(from.string(), "open it");
  make_folders(to.parent_path());
  // No rename, which a mounted bucket may lack. The manifest says what is whole.
  const Descriptor target(::open(to.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!target) throw_errno(to.string(), "create the file");
  std::string part(std::size_t{1} << 20U, '\0');
  while (!wanted.expired()) {
    const ssize_t count = ::read(source.get(), part.data(), part.size());
    if (count < 0) throw_errno(from.string(), "read it");
    if (count == 0) break;
    append_to_large_file(target, {part.data(), static_cast<std::size_t>(count)}, to.string());
  }
  sync_file(target, to.string());
}

/// A mount can hang for ever, so all work is done on threads that can be left behind.
class FolderStore final : public MirrorStore {
 public:
  FolderStore(fs::path root, Check check) : root_(std::move(root)), check_(std::move(check)) {}

  bool has(const std::string& folder) override {
    return within(kAnswerTimeout, [path = root_ / folder](const Wanted& /*wanted*/) {
      std::error_code error;
      const bool is_empty = fs::directory_iterator(path, error) == fs::directory_iterator();
      errno = error.value();
      if (error && errno != ENOENT) throw_errno(path.string(), "read the folder");
      return !is_empty;
    });
  }

  FileSizes list(const std::string& folder) override {
    return within(timeout_for(), [path = root_ / folder](const Wanted& /*wanted*/) {
      FileSizes files;
      add_files(path, "", files);
      return files;
    });
  }

  void upload(const fs::path& from, const std::string& folder, const FileSizes& files) override {
    copy(from, root_ / folder, files);
  }

  void download(const std::string& folder, const fs::path& to, const FileSizes& files) override {
    copy(root_ / folder, to, files);
  }

  void remove(const std::string& folder, const std::string& first) override {
    within(timeout_for(), [path = root_ / folder, first](const Wanted& /*wanted*/) {
      std::error_code error;
      if (!first.empty()) fs::remove(path / first, error);
      if (!error) fs::remove_all(path, error);
      errno = error.value();
      if (error) throw_errno(path.string(), "remove it");
    });
  }

 private:
  /// Another run may remove its copies meanwhile.
  static void add_files(const fs::path& folder, const fs::path& name, FileSizes& files) {
    std::error_code error;
    const std::vector<fs::path> entries = list_folder(folder, error);
    errno = error.value();
    if (error && errno != ENOENT) throw_errno(folder.string(), "read the folder");
    for (const fs::path& entry : entries) {
      if (fs::is_directory(fs::symlink_status(entry, error))) {
        add_files(entry, name / entry.filename(), files);
      } else if (const std::uintmax_t bytes = fs::file_size(entry, error); !error) {
        files[name / entry.filename()] = static_cast<std::int64_t>(bytes);
      }
    }
  }

  void copy(const fs::path& from, const fs::path& to, const FileSizes& files) const {
    within(timeout_for(files), [=](const Wanted& wanted) {
      std::set<fs::path> folders = {to, to.parent_path()};
      for (const auto& [path, bytes] : files) {
        if (wanted.expired()) return;
        copy_one_file(from / path, to / path, wanted);
        for (fs::path above = path; above.has_parent_path();)
          folders.insert(to / (above = above.parent_path()));
      }
      for (const fs::path& folder : folders) sync_folder(folder);
    });
  }

  /// `work` must own what it uses.
  template <typename Work, typename Result = std::invoke_result_t<Work, Wanted>>
  Result within(std::chrono::seconds timeout, Work work) const {
    using namespace std::chrono_literals;
    const auto task = std::make_shared<std::packaged_task<Result(const Wanted&)>>(std::move(work));
    std::future<Result> result = task->get_future();
    const auto waiting = std::make_shared<const bool>();
    thread_without_signals([task, wanted = Wanted(waiting)] { (*task)(wanted); }).detach();
    // Counting the pauses leaves out the time for which gpurun is suspended.
    for (auto waited = 0ms; result.wait_for(20ms) != std::future_status::ready; waited += 20ms) {
      check_();
      if (waited < timeout) continue;
      throw Error({.fault = Fault::system,
                   .cause = fmt::format("it has not answered within {} s", timeout.count())});
    }
    return result.get();
  }

  fs::path root_;
  Check check_;
};

}  // namespace

std::unique_ptr<MirrorStore> folder_store(fs::path root, MirrorStore::Check check) {
  return std::make_unique<FolderStore>(std::move(root), std::move(check));
}

}  // namespace gpurun
