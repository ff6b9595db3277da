#include "runner/agent/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "common/core/paths.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "gpurun-agent-";
// It is made only once the folder is locked, so a folder that is being set up is never swept.
constexpr const char* kMarker = "locked";
// Open MPI maps 4 MiB for each worker and 8 MiB for itself, and hangs or crashes on a full disk.
constexpr std::uintmax_t kRoomBytes = std::uintmax_t{48} << 20U;

Descriptor lock_folder(const fs::path& folder, int flags) {
  Descriptor lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (lock && ::flock(lock.get(), LOCK_EX | flags) != 0) lock.close();
  return lock;
}

std::vector<fs::path> candidate_parents() {
  std::vector<fs::path> parents;
  std::error_code error;
  const fs::space_info memory = fs::space("/dev/shm", error);
  if (!error && memory.available >= kRoomBytes) parents.emplace_back("/dev/shm");
  if (const char* chosen = std::getenv("TMPDIR"); chosen != nullptr && *chosen != '\0') {
    parents.push_back(fs::absolute(chosen, error));
  }
  parents.insert(parents.end(), {"/tmp", "/var/tmp"});
  // In a container with a read-only root, only what is mounted can be written to.
  if (fs::path current = fs::current_path(error); !error) parents.push_back(std::move(current));
  parents.emplace_back("/dev/shm");
  return parents;
}

void sweep(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    remove_if_abandoned(entry->path());
  }
}

}  // namespace

ScratchFolder::ScratchFolder() {
  for (const fs::path& parent : candidate_parents()) {
    std::string name = (parent / kPrefix).string() + "XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) continue;
    sweep(parent);
    path_ = name;
    lock_ = lock_folder(path_, 0);
    if (lock_) {
      const Descriptor marker(::openat(lock_.get(), kMarker, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    }
    return;
  }
  throw Error({.fault = Fault::missing_resource,
               .cause = "cannot make a folder in /dev/shm, TMPDIR, /tmp, /var/tmp or "
                        "the current folder",
               .remedy = "set TMPDIR to a folder that can be written to"});
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void remove_if_abandoned(const fs::path& folder) {
  if (!folder.filename().string().starts_with(kPrefix)) return;
  std::error_code ignored;
  if (!path_exists(folder / kMarker)) return;
  const Descriptor lock = lock_folder(folder, LOCK_NB);
  struct stat status {};
  if (lock && ::fstat(lock.get(), &status) == 0 && status.st_uid == ::geteuid()) {
    fs::remove_all(folder, ignored);
  }
}

}  // namespace gpurun
