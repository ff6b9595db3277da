#include "runner/supervise/rendezvous/secret.h"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/paths.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

bool is_on_the_network(const fs::path& folder) {
  // NFS, Lustre, GPFS, BeeGFS, CephFS and PanFS, as statfs numbers them.
  constexpr auto kShared = std::to_array<std::uint32_t>(
      {0x6969, 0x0BD00BD0, 0x47504653, 0x19830326, 0x00C36400, 0xAAD7AAEA});
  struct statfs volume {};
  return ::statfs(folder.c_str(), &volume) == 0 &&
         std::ranges::count(kShared, static_cast<std::uint32_t>(volume.f_type)) > 0;
}

std::string random_text() {
  std::string text;
  for (const char byte : random_bytes(32)) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

}  // namespace

std::string find_secret(const EnvironmentMap& environment) {
  const auto given = environment.find("GPURUN_RDZV_SECRET");
  if (given != environment.end() && !given->second.empty()) return given->second;
  const auto home = environment.find("HOME");
  if (home == environment.end() || home->second.empty()) return "";
  const fs::path file = fs::path(home->second) / ".config/gpurun/rdzv-secret";
  if (is_on_the_network(home->second)) make_secret(file);
  const std::string text = read_file_or_empty(file);
  return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

void make_secret(const fs::path& file) {
  if (path_exists(file)) return;
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const fs::path own = file.string() + '.' + random_text();
  try {
    write_atomically(own, random_text() + '\n', FileAccess::owner);
  } catch (const Error&) {
    return;  // The other nodes cannot write there either.
  }
  // Unlike a rename, this leaves the first node's file in place.
  fs::create_hard_link(own, file, ignored);
  fs::remove(own, ignored);
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (::getentropy(bytes.data(), bytes.size()) != 0) throw_errno("", "draw random numbers");
  return bytes;
}

}  // namespace gpurun
