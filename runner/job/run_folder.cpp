#include "runner/job/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockName = ".lock";
constexpr const char* kCreate = "create the run folder";

/// A lock of the open file description: it works on NFS, ends with its process, and can be asked
/// about without being taken.
constexpr struct flock kWholeFile = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

[[noreturn]] void refuse_folder(const fs::path& folder, const std::string& cause) {
  throw Error({Fault::invalid_job, folder.string(), cause,
               "choose a new or empty folder, or leave `output` out to get the next "
               "numbered one under runs/"});
}

/// None if another process holds the folder.
Descriptor lock(const fs::path& folder) {
  Descriptor file(::open((folder / kLockName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) throw_errno(folder.string(), "write to the run folder", Fault::invalid_job);
  struct flock range = kWholeFile;
  // Any other failure means a file system without locks, which is no reason to refuse a run.
  const bool held = ::fcntl(file.get(), F_OFD_SETLK, &range) != 0 &&  //
                    (errno == EAGAIN || errno == EACCES);
  return held ? Descriptor() : std::move(file);
}

/// The name of any entry but the lock; empty if there is none.
std::string any_content(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    // A volume mounted for the run has this, however new it is.
    const fs::path name = entry->path().filename();
    if (name != kLockName && name != "lost+found" && !is_temporary_file(name)) return name.string();
  }
  errno = error.value();
  if (error) throw_errno(folder.string(), "read the folder", Fault::invalid_job);
  return "";
}

void require_empty(const fs::path& folder) {
  const std::string content = any_content(folder);
  if (content.empty()) return;
  refuse_folder(folder, path_exists(folder / kLockName)
                            ? "this folder already holds a run, which gpurun will not overwrite"
                            : fmt::format("this folder is not empty: it holds {}", content));
}

std::map<std::int64_t, fs::path> by_number(const fs::path& series) {
  std::map<std::int64_t, fs::path> folders;
  for (const fs::path& entry : list_folder(series)) {
    const std::string name = entry.filename().string();
    std::int32_t number = 0;
    const auto [rest, failure] = std::from_chars(name.data(), name.data() + name.size(), number);
    if (failure == std::errc{} && *rest == '\0' && number > 0) folders[number] = entry;
  }
  return folders;
}

std::int64_t highest_number(const fs::path& series) {
  const auto folders = by_number(series);
  return folders.empty() ? 0 : folders.rbegin()->first;
}

std::string spell(std::int64_t number) { return fmt::format("{:03}", number); }

/// Points `latest` at the highest run. The link is a convenience: where the file system has no
/// links, or the user has put something else under that name, the run goes on without it.
void link_latest(const fs::path& series, std::int64_t number) {
  const fs::path latest = series / "latest";
  const fs::path draft = series / fmt::format(".latest.{}", number);
  std::error_code error;
  const fs::file_status status = fs::symlink_status(latest, error);
  if (fs::exists(status) && !fs::is_symlink(status)) return;
  // Looking again after each move means that of several jobs starting at once, the last to move
  // the link leaves it right.
  for (std::int64_t linked = 0; linked < number; number = highest_number(series)) {
    fs::create_symlink(spell(number), draft, error);
    if (!error) fs::rename(draft, latest, error);
    linked = number;
  }
  fs::remove(draft, error);
}

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  fs::path full = fs::absolute(path, error);
  errno = error.value();
  if (error) throw_errno(path.string(), "find the current folder", Fault::invalid_job);
  return full.has_filename() ? full : full.parent_path();
}

}  // namespace

FolderHandle::FolderHandle(const std::filesystem::path& path)
    : descriptor_(std::make_shared<const Descriptor>(
          ::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC))) {
  if (!*descriptor_) throw_errno(path.string(), "open the folder", Fault::invalid_job);
  first_path_ = std::filesystem::canonical(path);
}

std::filesystem::path FolderHandle::path() const {
  std::error_code error;
  const std::filesystem::path now =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor_->get()), error);
  return error ? first_path_ : now;
}

RunFolder::RunFolder(const fs::path& path, Descriptor lock)
    : place_(path), lock_(std::move(lock)) {}

RunFolder RunFolder::create(const std::string& name, const fs::path& output, const fs::path& runs) {
  if (!output.empty()) {
    check(output);
    make_folders(output, kCreate, Fault::invalid_job);
    Descriptor held = lock(output);
    if (!held) refuse_folder(output, "another run is using this folder");
    require_empty(output);  // A whole run may have come and gone since the check.
    return {output, std::move(held)};
  }
  const fs::path series = absolute_path(runs / name);
  make_folders(series, kCreate, Fault::invalid_job);
  for (std::int64_t number = highest_number(series) + 1;; ++number) {
    // Of the jobs that try one number at once, mkdir lets exactly one succeed.
    const fs::path folder = series / spell(number);
    if (::mkdir(folder.c_str(), 0777) != 0) {
      if (errno == EEXIST) continue;
      throw_errno(folder.string(), kCreate, Fault::invalid_job);
    }
    Descriptor held = lock(folder);
    if (!held) continue;
    link_latest(series, number);
    return {folder, std::move(held)};
  }
}

void RunFolder::check(const fs::path& output) {
  if (output.empty() || !path_exists(output)) return;
  if (!is_folder(output)) refuse_folder(output, "this is a file, not a folder");
  if (is_live(output)) refuse_folder(output, "another run is using this folder");
  require_empty(output);
}

fs::path RunFolder::next(const std::string& name, const fs::path& output, const fs::path& runs) {
  const fs::path series = runs / name;
  const fs::path folder =
      absolute_path(output.empty() ? series / spell(highest_number(series) + 1) : output);
  std::error_code error;
  const fs::path real = fs::weakly_canonical(folder, error);
  return error ? folder : real;
}

void RunFolder::relink_latest(const fs::path& series) {
  const fs::path latest = series / "latest";
  std::error_code ignored;
  if (!fs::is_symlink(latest, ignored) || path_exists(latest)) return;
  fs::remove(latest, ignored);
  link_latest(series, highest_number(series));
}

std::optional<RunFolder> RunFolder::reopen(const fs::path& folder) {
  Descriptor held = lock(folder);
  if (!held) return std::nullopt;
  return RunFolder(folder, std::move(held));
}

std::vector<fs::path> RunFolder::numbered(const fs::path& series) {
  std::vector<fs::path> folders;
  for (const auto& entry : by_number(series)) folders.insert(folders.begin(), entry.second);
  return folders;
}

fs::path RunFolder::held_by(pid_t pid) {
  for (const fs::path& descriptor : list_folder(fmt::format("/proc/{}/fd", pid))) {
    std::error_code ignored;
    const fs::path file = fs::read_symlink(descriptor, ignored);
    if (file.filename() == kLockName) return file.parent_path();
  }
  return {};
}

bool RunFolder::is_live(const fs::path& folder) {
  const Descriptor file(::open((folder / kLockName).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct flock range = kWholeFile;
  return file && ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace gpurun
