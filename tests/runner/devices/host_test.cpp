#include <sched.h>

#include "runner/devices/cgroup.h"
#include "runner/devices/host.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

TEST(Cgroup, Version2TakesTheTightestLimitAboveTheProcess) {
  const Sandbox root;
  root.write("proc/self/cgroup", "0::/slice/job:7\n");
  root.write("proc/self/mountinfo",
             "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
             "30 22 0:26 / /sys/fs/my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/my groups/slice/cpu.max", "150000 100000\n");
  root.write("sys/fs/my groups/slice/memory.max", "1000\n");
  root.write("sys/fs/my groups/slice/memory.current", "700\n");
  root.write("sys/fs/my groups/slice/memory.stat",
             "anon 400\ninactive_file 200\nactive_file 100\n");
  root.write("sys/fs/my groups/slice/job:7/cpu.max", "max 100000\n");
  root.write("sys/fs/my groups/slice/job:7/memory.max", "900\n");
  root.write("sys/fs/my groups/slice/job:7/memory.current", "100\n");
  root.write("sys/fs/my groups/slice/job:7/memory.events", "oom 5\noom_kill 2\n");
  const Cgroup cgroup(root.path());
  EXPECT_EQ(cgroup.cpu_quota(), 1.5);
  EXPECT_EQ(cgroup.memory_limit(), 900);
  EXPECT_EQ(cgroup.available_bytes(), 600);
  EXPECT_EQ(cgroup.memory_kills(), 2);
}

TEST(Cgroup, Version1InAContainerSeesHostPathsAndAHybridLine) {
  const Sandbox root;
  root.write("proc/self/cgroup", "4:memory:/pod/c1\n3:cpuset:/\n2:cpu,cpuacct:/pod/c1\n0::/pod\n");
  root.write("proc/self/mountinfo",
             "1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
             "2 0 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
             "3 0 0:3 /pod/c1 /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
             "4 0 0:4 /pod/c1 /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 2000\n");
  root.write("sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 3\n");
  const Cgroup cgroup(root.path());
  EXPECT_EQ(cgroup.cpu_quota(), 0.5);
  EXPECT_EQ(cgroup.available_bytes(), 3096);
  EXPECT_EQ(cgroup.memory_kills(), 3);
}

TEST(Cgroup, UnlimitedAndAbsentGroupsSetNoLimit) {
  const Sandbox root;
  EXPECT_FALSE(Cgroup(root.path()).cpu_quota());
  root.write("proc/vmstat", "pgfault 9\noom_kill 4\n");
  root.write("proc/self/cgroup", "1:cpu,memory:/\nnonsense\n");
  root.write("proc/self/mountinfo", "- -\n3 0 0:3 / /groups rw - cgroup cgroup rw,cpu,memory\n");
  root.write("groups/cpu.cfs_quota_us", "-1\n");
  root.write("groups/cpu.cfs_period_us", "100000\n");
  root.write("groups/memory.limit_in_bytes", "9223372036854771712\n");
  const Cgroup cgroup(root.path());
  EXPECT_FALSE(cgroup.cpu_quota());
  EXPECT_FALSE(cgroup.available_bytes());
  EXPECT_EQ(cgroup.memory_kills(), 4);
}

/// Narrows this thread's affinity mask for a test.
class Probe : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(::sched_getaffinity(0, sizeof(mask), &mask), 0); }
  void TearDown() override {
    ::sched_setaffinity(0, sizeof(mask), &mask);
    ::unsetenv("HWLOC_SYNTHETIC");
  }

  cpu_set_t mask{};
};

TEST_F(Probe, SeesOnlyTheAffinityMask) {
  EXPECT_EQ(probe_host().cpus(), CPU_COUNT(&mask));
  const int cpu = ::sched_getcpu();
  cpu_set_t one{};
  CPU_SET(cpu, &one);
  ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
  const Host host = probe_host();
  ASSERT_EQ(host.nodes.size(), 1U);
  EXPECT_EQ(host.nodes[0].cpus, std::vector{cpu});
  EXPECT_EQ(host.cores(), 1);
  EXPECT_GT(host.available_bytes, 0);
}

TEST_F(Probe, TellsHardwareThreadsFromCoresAndNodes) {
  cpu_set_t two{};
  CPU_SET(0, &two);
  CPU_SET(1, &two);
  if (!CPU_ISSET(0, &mask) || !CPU_ISSET(1, &mask)) GTEST_SKIP() << "it needs CPUs 0 and 1";
  ASSERT_EQ(::sched_setaffinity(0, sizeof(two), &two), 0);
  const struct {
    const char* layout;
    std::size_t nodes;
    int cores;
  } cases[] = {{"numa:1 core:1 pu:2", 1, 1},
               {"numa:1 core:2 pu:1", 1, 2},
               {"numa:2 core:1 pu:1", 2, 2},
               {"numa:2 core:2 pu:1", 1, 2}};
  for (const auto& c : cases) {
    ::setenv("HWLOC_SYNTHETIC", c.layout, 1);
    const Host host = probe_host();
    EXPECT_EQ(host.nodes.size(), c.nodes) << c.layout;
    EXPECT_EQ(host.cores(), c.cores) << c.layout;
  }
}

}  // namespace
}  // namespace gpurun
