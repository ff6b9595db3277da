#include "runner/devices/topology.h"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "common/core/error.h"
#include "common/core/owned.h"
#include "runner/devices/cgroup.h"

namespace gpurun {
namespace {

constexpr std::size_t kMaskParts = 8;  // Room for the 8,192 CPUs that Linux can be built for.

using Hwloc = Owned<hwloc_topology_t, hwloc_topology_destroy>;

/// Sets a variable that the user has not set, until the end of the scope.
class ScopedDefault {
 public:
  ScopedDefault(const char* name, const char* value)
      : name_(std::getenv(name) == nullptr ? name : nullptr) {
    if (name_ != nullptr) ::setenv(name_, value, 0);
  }
  ScopedDefault(const ScopedDefault&) = delete;
  ScopedDefault& operator=(const ScopedDefault&) = delete;
  ~ScopedDefault() {
    if (name_ != nullptr) ::unsetenv(name_);
  }

 private:
  const char* name_;
};

Hwloc load_hwloc(hwloc_type_filter_e caches = HWLOC_TYPE_FILTER_KEEP_NONE) {
  // Its plug-ins load OpenCL and X11, and its x86 component visits every CPU in turn. Both take
  // long, and what Linux says is enough.
  const ScopedDefault no_plugins("HWLOC_PLUGINS_PATH", "/nonexistent");
  const ScopedDefault no_banners("HWLOC_HIDE_ERRORS", "2");
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) return nullptr;
  Hwloc topology(handle);
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_cache_types_filter(handle, caches);
  return hwloc_topology_load(handle) == 0 ? std::move(topology) : nullptr;
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<cpu_set_t> mask(kMaskParts);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(0, bytes, mask.data()) != 0) return {0};
  std::vector<int> cpus;
  for (std::size_t cpu = 0; cpu < bytes * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

void bind_to(const std::vector<int>& cpus) {
  std::vector<cpu_set_t> mask(kMaskParts);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(static_cast<std::size_t>(cpu), bytes, mask.data());
  if (::sched_setaffinity(0, bytes, mask.data()) != 0) throw_errno("", "bind a worker to its CPUs");
}

int usable_threads() {
  const auto cpus = static_cast<double>(allowed_cpus().size());
  return std::max(static_cast<int>(std::min(cpus, Cgroup().cpu_quota().value_or(cpus))), 1);
}

Topology probe_topology() {
  Topology topology{.cpu_name = "CPU"};
  const Hwloc hwloc = load_hwloc();
  std::map<int, NumaNode> nodes;
  std::set<hwloc_obj_t> cores_seen;
  for (const int cpu : allowed_cpus()) {
    hwloc_obj_t thread =
        hwloc ? hwloc_get_pu_obj_by_os_index(hwloc.get(), static_cast<unsigned>(cpu)) : nullptr;
    hwloc_obj_t core = nullptr;
    for (hwloc_obj_t above = thread; above != nullptr; above = above->parent) {
      if (above->type == HWLOC_OBJ_CORE) core = above;
      if (const char* name = hwloc_obj_get_info_by_name(above, "CPUModel"))
        topology.cpu_name = name;
    }
    NumaNode& node = nodes[thread != nullptr ? hwloc_bitmap_first(thread->nodeset) : 0];
    node.cpus.push_back(cpu);
    if (core == nullptr || cores_seen.insert(core).second) ++node.cores;
  }
  for (auto& [index, node] : nodes) topology.nodes.push_back(std::move(node));
  return topology;
}

std::vector<CpuPlace> probe_cpu_places() {
  const Hwloc hwloc = load_hwloc(HWLOC_TYPE_FILTER_KEEP_ALL);
  std::vector<CpuPlace> places;
  for (const int cpu : allowed_cpus()) {
    CpuPlace& place = places.emplace_back(CpuPlace{.cpu = cpu, .core = cpu});
    hwloc_obj_t above =
        hwloc ? hwloc_get_pu_obj_by_os_index(hwloc.get(), static_cast<unsigned>(cpu)) : nullptr;
    for (; above != nullptr; above = above->parent) {
      const int first = hwloc_bitmap_first(above->cpuset);
      if (above->type == HWLOC_OBJ_CORE) place.core = first;
      if (above->type == HWLOC_OBJ_PACKAGE) place.socket = first;
      if (hwloc_obj_type_is_dcache(above->type) != 0) place.cache = first;
    }
  }
  return places;
}

}  // namespace gpurun
