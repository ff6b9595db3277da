#pragma once

#include <vector>

#include "runner/devices/host.h"
#include "runner/job/job.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// One interface of each host, in the hosts' order.
using Route = std::vector<NetworkInterface>;

/// The networks that may join the hosts, the likeliest first: the one that ssh came over, then the
/// subnets that all share, then each host's first interface. None has one address on two hosts, as
/// a container bridge does. With `resources.network` there is only that one, and a host that lacks
/// it is an Error of `Fault::missing_resource`.
[[nodiscard]] std::vector<Route> find_networks(const Job& job, const std::vector<Host>& hosts);

/// Gives each of the plan's hosts its interface. False if no network is left that could join them.
[[nodiscard]] bool join_hosts(const Job& job, const Hardware& hardware, Plan& plan);

/// Leaves the hardware with the one host of the plan that has the most workers.
void give_up_network(const Job& job, const Plan& plan, Hardware& hardware);

}  // namespace gpurun
