#include "tests/simulated_gpu/host/presence.h"

#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <span>
#include <string>
#include <tuple>

namespace gpurun::simulated {
namespace {

/// The file's length counts these, which keeps it under any limit on the size of files.
constexpr std::size_t kUnit = std::size_t{1} << 20U;

std::string name_of(const Card& card) {
  return "simulated-gpu-" + host().session + "-" + card.uuid;
}

}  // namespace

Presence::Presence(const Card& card) : file_(memfd_create(name_of(card).c_str(), MFD_CLOEXEC)) {
  show(0);
}

Presence::~Presence() { close(file_); }

void Presence::show(std::size_t bytes) const {
  std::ignore = ftruncate(file_, static_cast<off_t>(bytes / kUnit + 1));
}

std::vector<Holder> holders_of(const Card& card) {
  const std::string wanted = "/memfd:" + name_of(card);
  std::vector<Holder> holders;
  glob_t found{};
  glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, nullptr, &found);
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    std::array<char, 128> target{};
    struct stat about {};
    if (readlink(path, target.data(), target.size() - 1) > 0 &&
        std::string_view(target.data()).starts_with(wanted) && stat(path, &about) == 0) {
      const char* pid = path + std::string_view("/proc/").size();
      holders.push_back({static_cast<unsigned>(std::strtoul(pid, nullptr, 10)),
                         static_cast<std::size_t>(about.st_size) * kUnit});
    }
  }
  globfree(&found);
  return holders;
}

}  // namespace gpurun::simulated
