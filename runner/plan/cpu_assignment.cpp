#include "runner/plan/cpu_assignment.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

namespace gpurun {
namespace {

/// A quota is rounded down: threads that are throttled in turn keep each other waiting.
int within_quota(int count, const Host& host) {
  if (host.cpu_quota && *host.cpu_quota < count) count = static_cast<int>(*host.cpu_quota);
  return std::max(count, 1);
}

std::string describe_limit(const Host& host) {
  if (host.cpu_quota && *host.cpu_quota < host.cpus()) {
    return fmt::format("{} {:g} of {} CPUs",
                       host.allocated ? "Slurm has allocated" : "the cgroup's quota is",
                       *host.cpu_quota, host.cpus());
  }
  return fmt::format("this process may use {} CPU{}", host.cpus(), host.cpus() == 1 ? "" : "s");
}

/// Workers with equal shares wait for the slowest, so unequal nodes are better left to one worker.
bool nodes_are_alike(const Host& host) {
  return std::ranges::all_of(host.nodes, [&](const NumaNode& node) {
    return node.cores == host.nodes.front().cores &&
           node.cpus.size() == host.nodes.front().cpus.size();
  });
}

int automatic_workers(const Host& host) {
  const auto nodes = static_cast<int>(host.nodes.size());
  const bool one_node_is_enough = within_quota(host.cores(), host) <= host.nodes.front().cores;
  const bool each_has_a_cpu = within_quota(host.cores(), host) >= nodes;
  return nodes_are_alike(host) && !one_node_is_enough && each_has_a_cpu ? nodes : 1;
}

}  // namespace

int usable_cpus(const Host& host) { return within_quota(host.cpus(), host); }

CpuAssignment divide_cpus(const ResourcesSpec& resources, const Host& host) {
  CpuAssignment division;
  division.workers = static_cast<int>(resources.workers.value_or(automatic_workers(host)));

  const int usable = usable_cpus(host);
  const int most = std::max(usable / division.workers, 1);
  // The two threads of a core share its vector units, so `auto` counts cores.
  const std::int64_t wanted =
      resources.threads.value_or(std::max(within_quota(host.cores(), host) / division.workers, 1));
  division.threads = static_cast<int>(std::min<std::int64_t>(wanted, most));
  if (wanted > most) {
    division.notices.push_back(
        {.cause = "threads_reduced",
         .message = fmt::format("resources.threads is reduced from {} to {} for each worker: {}",
                                wanted, most, describe_limit(host))});
  }

  division.oversubscribed = division.workers > usable;
  if (division.oversubscribed) {
    division.notices.push_back(
        {.cause = "oversubscribed",
         .message = fmt::format("{} workers take turns, which is slow: {}", division.workers,
                                describe_limit(host)),
         .remedy = fmt::format("set resources.workers to {} or auto", usable)});
  }

  const auto workers = static_cast<std::size_t>(division.workers);
  division.bindings.resize(workers);
  if (host.nodes.size() > 1 && workers % host.nodes.size() == 0 && nodes_are_alike(host)) {
    for (std::size_t worker = 0; worker < workers; ++worker) {
      division.bindings[worker] = host.nodes[worker * host.nodes.size() / workers].cpus;
    }
  }
  return division;
}

}  // namespace gpurun
