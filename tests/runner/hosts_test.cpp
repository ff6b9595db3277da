#include "runner/hosts/allocation.h"
#include "runner/launch/srun.h"
#include "runner/plan/network.h"
#include "runner/supervise/roster.h"
#include "tests/runner/sandbox.h"
#include "trainer/core/subnet.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

TEST(Allocation, NodeListsExpandAsSlurmWritesThem) {
  const std::pair<const char*, Words> cases[] = {
      {"n1", {"n1"}},
      {"n[1-2]", {"n1", "n2"}},
      {"gpu[08-10,12],login-1", {"gpu08", "gpu09", "gpu10", "gpu12", "login-1"}},
      {"n[9-11]", {"n9", "n10", "n11"}},
      {"r[1-2]n[01,03]-ib", {"r1n01-ib", "r1n03-ib", "r2n01-ib", "r2n03-ib"}},
      {"", {}},
      {"n[1-", {}},
      {"n[a-b]", {}},
      {"n[0-999999999]", {}},
  };
  for (const auto& [text, names] : cases) EXPECT_EQ(expand_node_list(text), names) << text;
  EXPECT_EQ(expand_counts("8(x2),4"), (std::vector{8, 8, 4}));
}

/// From "eth0=10.0.0.1/24"; a "*" in front marks the one that ssh came over.
Host host_with(const Words& interfaces) {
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
    for (const Route& route : find_networks(job, {host_with(one), host_with(other)})) {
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

TEST(Srun, HostsMayDifferInTheirRanks) {
  const auto options_of = [](int first, int second) {
    std::string text;
    const std::vector<PlannedHost> hosts = {{"a", 0, first}, {"b", first, second}};
    for (const std::string& word : srun_ranks("srun", hosts, {"x"}).words) text += word + ' ';
    return text;
  };
  EXPECT_TRUE(contains(options_of(2, 2), "--nodelist=a,b --ntasks=4"));
  EXPECT_TRUE(contains(options_of(2, 2), "--ntasks-per-node=2"));
  EXPECT_TRUE(contains(options_of(1, 2), "--nodelist=a,b,b --ntasks=3 --distribution=arbitrary"));
}

TEST(Deadlock, IsOnlyWhenAllWaitInOneCollective) {
  const auto found_at = [](bool second_waits, bool advancing) {
    Roster roster(2);
    for (const int rank : {0, 1}) {
      roster.greeted(rank, 100 + rank, 0s);
      roster.ready(rank);
    }
    for (std::int64_t second = 1; second < 200; ++second) {
      const std::chrono::seconds now(second);
      const std::int64_t collectives = advancing ? 5 + second : 5;
      roster.beat(0, {collectives, second, true}, now);
      roster.beat(1, {collectives, second, second_waits}, now);
      if (roster.find_deadlock(now, 60s)) return second;
    }
    return std::int64_t{0};
  };
  EXPECT_EQ(found_at(true, false), 62);
  EXPECT_EQ(found_at(false, false), 0);  // A slow step.
  EXPECT_EQ(found_at(true, true), 0);    // A slow link.
}

}  // namespace
}  // namespace gpurun
