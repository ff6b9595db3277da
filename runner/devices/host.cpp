#include "runner/devices/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "common/core/owned.h"
#include "common/core/paths.h"
#include "runner/devices/cgroup.h"
#include "runner/devices/system_file.h"
#include "runner/devices/topology.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::int64_t free_memory() {
  if (const auto kib = number_after(read_file_or_empty("/proc/meminfo"), "MemAvailable:")) {
    return *kib * 1024;
  }
  return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
}

std::optional<fs::path> find_mpirun() {
  // A gpurun in a conda environment is linked with its Open MPI, whether or not that is active.
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  const auto own =
      path_exists(folder / "../conda-meta") ? find_program({folder / "mpirun"}) : std::nullopt;
  // On Debian, plain `mpirun` may belong to MPICH.
  return own ? own : find_program({"mpirun.openmpi", "mpirun"});
}

bool multiplies_bf16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

std::uint32_t number_of(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

}  // namespace

int Host::cpus() const {
  int count = 0;
  for (const NumaNode& node : nodes) count += static_cast<int>(node.cpus.size());
  return count;
}

int Host::cores() const {
  int count = 0;
  for (const NumaNode& node : nodes) count += node.cores;
  return count;
}

std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

std::optional<fs::path> find_program(const std::vector<std::string>& names) {
  const char* search_path = std::getenv("PATH");
  for (const std::string_view folder : split(search_path != nullptr ? search_path : "", ':')) {
    for (const std::string& name : names) {
      std::error_code error;
      fs::path path = fs::absolute(
          name.find('/') == std::string::npos ? fs::path(folder) / name : fs::path(name), error);
      if (fs::is_regular_file(path, error) && ::access(path.c_str(), X_OK) == 0) return path;
    }
  }
  return std::nullopt;
}

Host probe_host() {
  const Cgroup cgroup;
  Topology topology = probe_topology();
  const std::int64_t free_bytes = free_memory();
  return {.name = host_name(),
          .cpu_name = std::move(topology.cpu_name),
          .multiplies_bf16 = multiplies_bf16(),
          .nodes = std::move(topology.nodes),
          .cpu_quota = cgroup.cpu_quota(),
          .available_bytes = std::min(free_bytes, cgroup.available_bytes().value_or(free_bytes)),
          .mpirun = find_mpirun(),
          .interfaces = probe_interfaces()};
}

std::vector<NetworkInterface> probe_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const Owned<ifaddrs*, ::freeifaddrs> list(first);
  std::vector<NetworkInterface> interfaces;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_netmask == nullptr ||
        one->ifa_addr->sa_family != AF_INET ||
        (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
      continue;
    }
    interfaces.push_back({.name = one->ifa_name,
                          .address = number_of(one->ifa_addr),
                          .prefix = std::popcount(number_of(one->ifa_netmask))});
  }
  return interfaces;
}

}  // namespace gpurun
