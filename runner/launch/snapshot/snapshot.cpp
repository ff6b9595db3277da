#include "runner/launch/snapshot/snapshot.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <nlohmann/json.hpp>
#include <set>

#include "common/core/descriptor.h"
#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/json.h"
#include "common/core/paths.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using snapshot::Kind;
using std::chrono::nanoseconds;

constexpr int kFormat = 1;
constexpr const char* kRecord = "snapshot.json";

std::uint64_t key_of(Kind kind, std::string_view text) {
  return snapshot::key_of(kind, text.data(), text.size());
}

/// `part` starts with a slash.
fs::path within(const fs::path& folder, const fs::path& part) {
  return folder.native() + part.native();
}

std::optional<SnapshotFile> read_file(const fs::path& file, fs::path name) {
  std::error_code error;
  const nanoseconds modified = fs::last_write_time(file, error).time_since_epoch();
  if (error || ::access(file.c_str(), R_OK) != 0) return std::nullopt;
  const fs::perms mode = fs::status(file, error).permissions() | fs::perms::owner_read;
  return SnapshotFile{.path = std::move(name),
                      .bytes = read_file_or_empty(file),
                      .mode = static_cast<std::int64_t>(mode & fs::perms::all),
                      .modified = modified.count()};
}

/// Python takes cached bytecode for that of any source with the same size and second. The copy and
/// its original share a cache, so the copy gets a second that depends on its text.
void set_apart_from_cache(SnapshotFile& module) {
  const std::chrono::seconds earlier(1 + key_of(Kind::code, module.bytes) % (1U << 26U));
  module.modified -= nanoseconds(earlier).count();
}

void write_file(const fs::path& path, const SnapshotFile& file) {
  make_folders(path.parent_path());
  {
    const Descriptor copy(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (!copy) throw_errno(path.string(), "create the file");
    write_all(copy.get(), file.bytes, path.string());
  }
  std::error_code ignored;  // Some file systems have no modes.
  fs::permissions(path, static_cast<fs::perms>(file.mode), ignored);
  if (file.modified == 0) return;
  fs::last_write_time(path, fs::file_time_type(nanoseconds(file.modified)), ignored);
}

}  // namespace

SnapshotFiles capture_snapshot(const Originals& originals, const std::optional<GitState>& git) {
  SnapshotFiles files;
  std::set<std::uint64_t> keys;
  for (const auto& [original, kind] : originals) {
    std::optional<SnapshotFile> copy =
        read_file(original, within(snapshot::kCopies, original).relative_path());
    if (!copy) continue;
    if (original.extension() == ".py") set_apart_from_cache(*copy);
    files.push_back(std::move(*copy));
    for (fs::path path = original; path.has_relative_path(); path = path.parent_path()) {
      keys.insert(key_of(path == original ? kind : Kind::folder, path.native()));
      keys.insert(key_of(Kind::name, path.filename().native()));
    }
  }
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const Json record = {
      {"format", kFormat},
      {"time", now.count()},
      {"files", files.size()},
      {"git", git ? Json{{"commit", git->commit}, {"dirty", git->dirty}} : Json()}};
  std::string index;
  for (const std::uint64_t& key : keys)
    index.append(reinterpret_cast<const char*>(&key), sizeof(key));
  files.push_back({fs::path(snapshot::kIndex).relative_path(), std::move(index)});
  files.push_back({kRecord, record.dump(2) + '\n'});  // Last, so that it stands for the whole.
  return files;
}

bool Snapshot::is_stored() const {
  const fs::path file = folder_ / kRecord;
  if (folder_.empty() || !path_exists(file)) return false;
  const Json record = Json::parse(read_file_or_empty(file), nullptr, false);
  if (record.contains("format") && record["format"] == kFormat &&
      path_exists(within(folder_, snapshot::kIndex))) {
    return true;
  }
  throw Error({Fault::invalid_job, folder_.string(),
               "this snapshot of the code is damaged, or of a newer gpurun",
               "use the gpurun that took it, or delete the folder to go on with "
               "the code as it is now"});
}

bool Snapshot::is_stored_from(const SnapshotFiles& files) const {
  return read_file_or_empty(folder_ / kRecord) == files.back().bytes;
}

std::optional<GitState> Snapshot::git() const {
  if (folder_.empty()) return std::nullopt;
  try {
    const Json git = Json::parse(read_file_or_empty(folder_ / kRecord)).at("git");
    return GitState{.commit = git.at("commit"), .dirty = git.at("dirty")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void Snapshot::store(const SnapshotFiles& files) const {
  remove();
  if (::mkdir(folder_.c_str(), 0700) != 0) throw_errno(folder_.string(), "create it");
  make_folders(within(folder_, snapshot::kMarks));
  for (const SnapshotFile& file : files) write_file(folder_ / file.path, file);
}

SnapshotFiles Snapshot::load() const {
  SnapshotFiles files;
  const auto add = [&](const fs::path& path) {
    if (auto file = read_file(path, path.lexically_relative(folder_))) files.push_back(*file);
  };
  std::error_code error;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(within(folder_, snapshot::kCopies), error)) {
    if (entry.is_regular_file(error)) add(entry.path());
  }
  add(within(folder_, snapshot::kIndex));
  add(folder_ / kRecord);
  return files;
}

void Snapshot::remove() const {
  std::error_code ignored;
  fs::remove(folder_ / kRecord, ignored);
  fs::remove_all(folder_, ignored);
}

fs::path Snapshot::copy_of(const fs::path& original) const {
  if (folder_.empty()) return original;
  return within(within(folder_, snapshot::kCopies), original.lexically_normal());
}

fs::path Snapshot::shown_for(const fs::path& original) const {
  if (folder_.empty()) return original;
  const std::uint64_t key = key_of(Kind::configuration, original.lexically_normal().native());
  const bool written = path_exists(within(folder_, snapshot::kMarks) / fmt::format("{:x}", key));
  std::error_code ignored;
  return !written && fs::is_regular_file(copy_of(original), ignored) ? copy_of(original) : original;
}

bool Snapshot::was_used_by(const fs::path& run) const {
  return path_exists(within(folder_, snapshot::kMarks) /
                     fmt::format("{}-{}", snapshot::kUsed, run.filename().string()));
}

}  // namespace gpurun
