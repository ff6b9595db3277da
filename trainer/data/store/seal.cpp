#include "trainer/data/store/seal.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>

#include "trainer/data/store/owner.h"

namespace gpurun {
namespace {

/// 0 if the system does not say.
std::int64_t boot_nanoseconds() {
  const std::string& boot = boot_id();
  if (boot.empty()) return 0;
  return static_cast<std::int64_t>(XXH3_64bits(boot.data(), boot.size()) % 999'999'999) + 1;
}

/// If this fails, readers check the whole content.
void set_modified(int descriptor, const timespec& time) {
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_NOW}, time}};
  ::futimens(descriptor, times.data());
}

}  // namespace

bool seal_for_this_boot(int descriptor, std::int64_t seconds) {
  const std::int64_t boot = boot_nanoseconds();
  if (boot == 0 || may_be_shared_between_hosts(descriptor)) return false;
  set_modified(descriptor, {.tv_sec = seconds, .tv_nsec = boot});
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 && status.st_mtim.tv_nsec == boot;
}

bool seal_for_good(int descriptor, std::int64_t seconds) {
  if (::fdatasync(descriptor) != 0 && errno != EINVAL) return false;
  set_modified(descriptor, {.tv_sec = seconds});
  return true;
}

bool is_sealed(const timespec& modified, std::int64_t seconds) {
  return modified.tv_sec == seconds &&
         (modified.tv_nsec == 0 || modified.tv_nsec == boot_nanoseconds());
}

}  // namespace gpurun
