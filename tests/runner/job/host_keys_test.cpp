#include "tests/runner/job/job_folder.h"

namespace gpurun {
namespace {

using Hosts = std::vector<std::string>;

class HostKeys : public JobFolder {
 protected:
  Job with(const std::string& resources) {
    return load("data: {train: a.csv, target: y}\nresources: {" + resources + "}\n");
  }
};

TEST_F(HostKeys, AListIsTakenAsSshTakesIt) {
  EXPECT_EQ(with("hosts: [n1, ada@10.0.0.2, 'ssh://n3:2222', 'fe80::1']").resources.hosts,
            (Hosts{"n1", "ada@10.0.0.2", "ssh://n3:2222", "fe80::1"}));
  EXPECT_EQ(with("hosts: auto").resources.hosts, Hosts{});
  for (const char* bad : {"[-oProxyCommand=x]", "['a b']", "['n1:4']", "['$(x)']", "[]"}) {
    expect_refusal("resources.hosts", [&] { with(std::string("hosts: ") + bad); });
  }
  expect_refusal(R"(names "n1" twice)", [&] { with("hosts: [n1, n2, n1]"); });
}

TEST_F(HostKeys, AHostfileBecomesAListInTheResolvedJob) {
  std::ofstream(folder / "hosts") << "# ours\r\nn1 slots=4\r\nn2:4\r\n\r\nn1\r\n  n3 # new\r\n";
  const Job job = with("hosts: hosts");
  EXPECT_EQ(job.resources.hosts, (Hosts{"n1", "n2", "n3"}));
  std::filesystem::remove(folder / "hosts");
  EXPECT_EQ(load(write_job(job)).resources, job.resources);

  expect_refusal("write a list", [&] { with("hosts: n1"); });
  std::ofstream(folder / "hosts") << "n1\nn2 n3\n";
  expect_refusal("hosts:2", [&] { with("hosts: hosts"); });
}

TEST_F(HostKeys, ANetworkIsAnInterfaceOrASubnet) {
  EXPECT_EQ(with("network: ib0").resources.network, "ib0");
  EXPECT_EQ(with("network: 10.0.0.0/8").resources.network, "10.0.0.0/8");
  for (const char* bad : {"10.0.0.1", "10.0.0.0/33", "'a b'"}) {
    expect_refusal("resources.network", [&] { with(std::string("network: ") + bad); });
  }
}

}  // namespace
}  // namespace gpurun
