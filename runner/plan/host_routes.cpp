#include "runner/plan/host_routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "common/core/error.h"
#include "common/core/subnet.h"
#include "common/text/formatting.h"

namespace gpurun {
namespace {

using Wanted = std::function<bool(const NetworkInterface&)>;

/// The bridges of containers and virtual machines, which end within their host.
bool is_local_bridge(const NetworkInterface& interface) {
  constexpr std::array kPrefixes = {"docker", "br-",   "virbr", "veth",  "cni",
                                    "podman", "lxcbr", "lxdbr", "vmnet", "vboxnet"};
  return std::ranges::any_of(
      kPrefixes, [&](const char* prefix) { return interface.name.starts_with(prefix); });
}

/// It ends before the first host that has no such interface.
Route route_of(const std::vector<Host>& hosts, const Wanted& wanted) {
  Route route;
  for (const Host& host : hosts) {
    const auto found = std::ranges::find_if(host.interfaces, wanted);
    if (found == host.interfaces.end()) break;
    route.push_back(*found);
  }
  return route;
}

bool has_distinct_addresses(const Route& route) {
  std::set<std::uint32_t> addresses;
  for (const NetworkInterface& interface : route) addresses.insert(interface.address);
  return addresses.size() == route.size();
}

Route chosen_route(const Job& job, const std::string& wish, const std::vector<Host>& hosts) {
  const std::optional<Subnet> subnet = parse_subnet(wish);
  Route route = route_of(hosts, [&](const NetworkInterface& interface) {
    return subnet ? subnet->holds(interface.address) : interface.name == wish;
  });
  Diagnosis problem{.fault = Fault::missing_resource,
                    .where = job.experiment.places.of("resources.network"),
                    .cause = wish + " has the same address on two hosts, so it does not join them",
                    .remedy = "name a network that all hosts share, or leave the key out"};
  if (route.size() < hosts.size()) {
    const Host& host = hosts[route.size()];
    const std::string list = joined(host.interfaces, ", ", [](const NetworkInterface& interface) {
      return fmt::format("{} ({}/{})", interface.name, format_address(interface.address),
                         interface.prefix);
    });
    problem.cause = fmt::format("{} is not on {}; it has {}", host.name, wish,
                                list.empty() ? "no IPv4 address" : list);
  } else if (has_distinct_addresses(route)) {
    return route;
  }
  throw Error(problem);
}

}  // namespace

std::vector<Route> find_networks(const Job& job, const std::vector<Host>& hosts) {
  if (const auto& wish = job.resources.network) return {chosen_route(job, *wish, hosts)};
  std::vector<Route> routes;
  const auto consider = [&](const Wanted& wanted) {
    Route route = route_of(hosts, wanted);
    if (route.size() == hosts.size() && has_distinct_addresses(route) &&
        std::ranges::count(routes, route) == 0) {
      routes.push_back(std::move(route));
    }
  };
  consider(&NetworkInterface::reached);
  for (const NetworkInterface& first : hosts.front().interfaces) {
    consider([subnet = Subnet{first.address, first.prefix}](const NetworkInterface& interface) {
      return subnet.holds(interface.address) && !is_local_bridge(interface);
    });
  }
  consider(std::not_fn(is_local_bridge));
  return routes;
}

bool join_hosts(const Job& job, const Hardware& hardware, Plan& plan) {
  plan.srun = hardware.srun && plan.hosts.size() > 1;
  if (plan.hosts.size() == 1) return true;
  std::vector<Host> hosts;
  for (const HostHardware& one : hardware.hosts) {
    if (std::ranges::count(plan.hosts, one.host.name, &PlannedHost::name) > 0) {
      hosts.push_back(one.host);
    }
  }
  const std::vector<Route> routes = find_networks(job, hosts);
  if (hardware.failed_networks >= routes.size()) return false;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    plan.hosts[i].interface = routes[hardware.failed_networks][i];
  }
  plan.has_spare_network = hardware.failed_networks + 1 < routes.size();
  return true;
}

void give_up_network(const Job& job, const Plan& plan, Hardware& hardware) {
  const std::string kept = std::ranges::max_element(plan.hosts, {}, &PlannedHost::workers)->name;
  const Notice loss{
      .cause = "network_failed",
      .message = fmt::format("only {} trains, since no network joins it to the other hosts", kept),
      .remedy =
          "let the hosts reach each other on all TCP ports over IPv4, and name that network "
          "in resources.network"};
  if (job.resources.device == ResourcesSpec::Device::gpu) {
    throw Error({Fault::missing_resource, job.experiment.places.of("resources.network"),
                 "no network joins the hosts, and resources.device is gpu, which "
                 "allows no fewer",
                 loss.remedy});
  }
  hardware.losses.push_back(loss);
  std::erase_if(hardware.hosts, [&](const HostHardware& one) { return one.host.name != kept; });
}

}  // namespace gpurun
