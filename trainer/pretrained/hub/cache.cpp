#include "trainer/pretrained/hub/cache.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "trainer/pretrained/hub/names.h"

namespace gpurun::hub {
namespace {

constexpr std::chrono::hours kRecent(24);

}  // namespace

Cache::Cache(Path root, const std::string& repository) : root_(std::move(root)) {
  std::string name = "models--" + repository;
  folder_ = root_ / name.replace(name.find('/'), 1, "--");
}

Cache::Path Cache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

Cache::Path Cache::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

Cache::Path Cache::lock(const std::string& hash) const {
  return root_ / ".locks" / folder_.filename() / (hash + ".lock");
}

Cache::Path Cache::ref(const std::string& revision) const { return folder_ / "refs" / revision; }

Cache::Path Cache::absence(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

Cache::Path Cache::not_found(const std::string& commit, const std::string& file) const {
  return folder_ / ".gpurun_not_found" / commit / file;
}

std::string Cache::commit_of(const std::string& revision) const {
  std::string commit = revision;
  if (!is_commit(commit)) {
    try {
      commit = MappedFile(ref(revision), Fault::system).text().substr(0, 40);
    } catch (const Error&) {
      return "";
    }
  }
  return is_commit(commit) && is_folder(snapshot(commit)) ? commit : "";
}

bool Cache::is_writable() const { return ::access(folder_.c_str(), W_OK) == 0; }

void Cache::prepare(const std::string& commit) const {
  make_folders(snapshot(commit));
  make_folders(folder_ / "blobs");
  // Backup programs leave out a folder that has it.
  if (const Path tag = root_ / "CACHEDIR.TAG";
      !path_exists(tag) && ::access(root_.c_str(), W_OK) == 0) {
    write_atomically(tag, "Signature: 8a477f597d28d172789f06886806bc55\n");
  }
}

void Cache::note(const std::string& commit, const Path& path, const std::string& content) const {
  try {
    prepare(commit);  // Python calls a model's folder corrupt if a ref has no snapshot.
    make_folders(path.parent_path());
    write_atomically(path, content);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the hub is then asked again.
  }
}

void Cache::write(const std::function<void()>& action) const {
  try {
    action();
  } catch (const Error& error) {
    Diagnosis diagnosis = error.diagnoses().front();
    diagnosis.remedy = "free some space in " + root_.string() +
                       " and check that you may write there, or set HF_HUB_CACHE to another folder";
    throw Error(diagnosis);
  }
}

bool is_recent(const std::filesystem::path& note) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(note, error);
  // A file server's clock may be ahead.
  return !error &&
         std::chrono::abs(std::filesystem::file_time_type::clock::now() - written) < kRecent;
}

void postpone(const std::filesystem::path& note) {
  std::error_code ignored;
  std::filesystem::last_write_time(
      note, std::filesystem::file_time_type::clock::now() - kRecent + std::chrono::hours(1),
      ignored);
}

}  // namespace gpurun::hub
