#include "runner/plan/host_routes.h"
#include "common/core/subnet.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

using Words = std::vector<std::string>;

/// From "eth0=10.0.0.1/24"; a "*" in front marks the one that ssh came over.
Host host_on(const Words& interfaces) {
  Host host{.name = "n"};
  for (std::string text : interfaces) {
    const bool reached = text.starts_with('*');
    if (reached) text.erase(0, 1);
    const Subnet subnet = parse_subnet(text.substr(text.find('=') + 1)).value_or(Subnet{});
    host.interfaces.push_back(
        {text.substr(0, text.find('=')), subnet.address, subnet.prefix, reached});
  }
  return host;
}

Words networks_of(const Words& one, const Words& other, std::optional<std::string> wish = {}) {
  Words names;
  try {
    const Job job{.resources = {.network = std::move(wish)}};
    for (const Route& route : find_networks(job, {host_on(one), host_on(other)})) {
      names.push_back(route[0].name + " " + route[1].name);
    }
  } catch (const Error& error) {
    names.push_back(error.diagnoses().front().cause);
  }
  return names;
}

TEST(Network, TheProvenOneComesFirstAndBridgesNever) {
  const std::string docker = "docker0=172.17.0.1/16";
  EXPECT_EQ(networks_of({docker, "eth0=10.0.0.1/24"}, {docker, "eno1=10.0.0.2/24"}),
            Words{"eth0 eno1"});
  EXPECT_EQ(networks_of({"ib0=10.1.0.1/16", "*eth0=10.0.0.1/24"},
                        {"ib0=10.1.0.2/16", "*eth0=10.0.0.2/24"}),
            (Words{"eth0 eth0", "ib0 ib0"}));
  // Some clouds give each host a subnet of one address.
  EXPECT_EQ(networks_of({docker, "ens4=10.128.0.2/32"}, {docker, "ens4=10.128.0.3/32"}),
            Words{"ens4 ens4"});
  // A bridge by another name gives itself away by its address.
  EXPECT_EQ(networks_of({"usb0=169.254.3.1/24", "eth0=10.0.0.1/24"},
                        {"usb0=169.254.3.1/24", "eth0=10.0.0.2/24"}),
            Words{"eth0 eth0"});
  EXPECT_EQ(networks_of({docker}, {"docker0=172.17.0.2/16"}), Words{});
}

TEST(Network, TheUsersChoiceStandsOrIsRefused) {
  const Words one = {"docker0=172.17.0.1/16", "*eth0=10.0.0.1/24", "ib0=10.1.0.1/16"};
  const Words other = {"docker0=172.17.0.1/16", "*eth0=10.0.0.2/24", "ibp1=10.1.0.2/16"};
  EXPECT_EQ(networks_of(one, other, "10.1.0.0/16"), Words{"ib0 ibp1"});
  EXPECT_TRUE(contains(networks_of(one, other, "ib0").at(0), "is not on ib0; it has docker0"));
  EXPECT_TRUE(contains(networks_of(one, other, "docker0").at(0), "same address on two hosts"));
}

}  // namespace
}  // namespace gpurun
