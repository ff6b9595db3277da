#include "runner/plan/numa_binding.h"

#include <algorithm>
#include <map>
#include <utility>

namespace gpurun {
namespace {

using Cpus = std::vector<int>;

bool has(const Cpus& cpus, int cpu) { return std::ranges::find(cpus, cpu) != cpus.end(); }

/// The node's CPUs, grouped by the part that they belong to.
std::vector<Cpus> parts_of(const Cpus& node, int CpuPlace::*part,
                           const std::vector<CpuPlace>& places) {
  std::map<int, Cpus> by_part;
  for (const CpuPlace& place : places) {
    if (has(node, place.cpu)) by_part[place.*part].push_back(place.cpu);
  }
  std::vector<Cpus> parts;
  parts.reserve(by_part.size());
  for (auto& [first, cpus] : by_part) parts.push_back(std::move(cpus));
  return parts;
}

Cpus sockets_around(const Cpus& node, const Cpus& all, const std::vector<CpuPlace>& places) {
  Cpus cpus;
  for (const Cpus& socket : parts_of(all, &CpuPlace::socket, places)) {
    if (std::ranges::find_first_of(socket, node) == socket.end()) continue;
    cpus.insert(cpus.end(), socket.begin(), socket.end());
  }
  return cpus;
}

/// The first workers get the cores that are left over. If there are too few, they take turns.
Cpus share_of(const std::vector<Cpus>& cores, std::size_t turn, std::size_t workers) {
  if (cores.size() < workers) return cores[turn % cores.size()];
  const auto start = [&](std::size_t worker) {
    return worker * (cores.size() / workers) + std::min(worker, cores.size() % workers);
  };
  Cpus cpus;
  for (std::size_t core = start(turn); core < start(turn + 1); ++core) {
    cpus.insert(cpus.end(), cores[core].begin(), cores[core].end());
  }
  return cpus;
}

/// The caches with the most CPUs that are allowed go first.
Cpus cache_of(std::vector<Cpus> caches, std::size_t turn) {
  std::ranges::sort(caches, [](const Cpus& one, const Cpus& other) {
    return one.size() != other.size() ? one.size() > other.size() : one < other;
  });
  return caches[turn % caches.size()];
}

}  // namespace

std::vector<Cpus> bind_workers(NumaBinding binding, const std::vector<Gpu>& gpus, int workers,
                               const std::vector<CpuPlace>& places) {
  Cpus all(places.size());
  std::ranges::transform(places, all.begin(), &CpuPlace::cpu);
  std::vector<Cpus> nodes;
  for (std::size_t local = 0; std::cmp_less(local, workers); ++local) {
    Cpus near = gpus.empty() ? Cpus{} : gpus[local % gpus.size()].cpus;
    std::erase_if(near, [&](int cpu) { return !has(all, cpu); });
    nodes.push_back(near.empty() ? all : near);
  }

  std::vector<Cpus> bound;
  std::map<Cpus, std::size_t> turns;
  for (const Cpus& node : nodes) {
    const std::size_t turn = turns[node]++;
    Cpus& cpus = bound.emplace_back(node);
    if (binding == NumaBinding::socket) {
      cpus = sockets_around(node, all, places);
    } else if (binding == NumaBinding::exclusive) {
      cpus = share_of(parts_of(node, &CpuPlace::core, places), turn,
                      static_cast<std::size_t>(std::ranges::count(nodes, node)));
    } else if (binding == NumaBinding::core_complex) {
      cpus = cache_of(parts_of(node, &CpuPlace::cache, places), turn);
    }
    std::ranges::sort(cpus);
  }
  return bound;
}

}  // namespace gpurun
