#include "runner/plan/plan.h"

#include <algorithm>
#include <numeric>

#include "common/core/units.h"
#include "runner/launch/trainer_launch.h"
#include "runner/plan/cpu_assignment.h"
#include "tests/runner/plan/small_job.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

/// Two hardware threads to a core.
Host host_with(const std::vector<int>& cores_by_node, std::optional<double> quota = {}) {
  Host host{.cpu_quota = quota, .available_bytes = std::int64_t{1} << 34, .mpirun = "/bin/mpirun"};
  for (const int cores : cores_by_node) {
    NumaNode node{.cpus = std::vector<int>(2 * static_cast<std::size_t>(cores)), .cores = cores};
    std::iota(node.cpus.begin(), node.cpus.end(), host.cpus());
    host.nodes.push_back(node);
  }
  return host;
}

TEST(CpuAssignment, FollowsNodesCoresAndLimits) {
  const struct {
    Host host;
    ResourcesSpec asked;
    int workers;
    int threads;
    Words notices;
  } cases[] = {
      {host_with({8}), {}, 1, 8, {}},
      {host_with({8, 8}), {}, 2, 8, {}},
      {host_with({8, 2}), {}, 1, 10, {}},
      {host_with({8, 8}, 4), {}, 1, 4, {}},
      {host_with({8, 8}, 12), {}, 2, 6, {}},
      {host_with({8}, 2.5), {}, 1, 2, {}},
      {host_with({8}, 0.5), {}, 1, 1, {}},
      {host_with({8}), {.workers = 3}, 3, 2, {}},
      {host_with({2}), {.workers = 4}, 4, 1, {}},
      {host_with({2}), {.workers = 5}, 5, 1, {"oversubscribed"}},
      {host_with({8}), {.threads = 16}, 1, 16, {}},
      {host_with({8}), {.workers = 2, .threads = 16}, 2, 8, {"threads_reduced"}},
      {host_with({8}, 1),
       {.workers = 2, .threads = 2},
       2,
       1,
       {"threads_reduced", "oversubscribed"}},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(&c - cases);
    const CpuAssignment division = divide_cpus(c.asked, c.host);
    EXPECT_EQ(division.workers, c.workers);
    EXPECT_EQ(division.threads, c.threads);
    EXPECT_EQ(causes_of(division.notices), c.notices);
  }
}

TEST(CpuAssignment, BindsWorkersOnlyWhereTheyFillTheNodesEvenly) {
  using Bindings = std::vector<std::vector<int>>;
  const Host host = host_with({1, 1});
  EXPECT_EQ(divide_cpus({.workers = 4}, host).bindings, (Bindings{{0, 1}, {0, 1}, {2, 3}, {2, 3}}));
  EXPECT_EQ(divide_cpus({.workers = 3}, host).bindings, Bindings(3));
  EXPECT_EQ(divide_cpus({.workers = 1}, host).bindings, Bindings(1));
}

class Planning : public SmallJob {
 protected:
  Planning() {
    hardware.hosts = {
        {host_with({4}), {.obstacles = {{.cause = "no_driver", .message = "no driver"}}}}};
  }

  Host& only_host() { return hardware.hosts.front().host; }
};

TEST_F(Planning, SharesCoverTheBatch) {
  const Plan plan = plan_with({"resources.workers=3", "train.micro_batch=33"});
  ASSERT_EQ(plan.workers.size(), 3U);
  EXPECT_EQ(plan.communicator(), "shared_memory");
  EXPECT_EQ(plan.workers[0].share, 34);
  EXPECT_EQ(plan.workers[2].share, 33);
  EXPECT_EQ(plan.workers[0].role.micro_batch, 33);
  EXPECT_TRUE(plan.notices.empty());
}

TEST_F(Planning, AWorkerWithoutRowsIsAnnounced) {
  const Plan plan = plan_with({"resources.workers=3", "train.batch_size=2"});
  EXPECT_EQ(plan.workers.at(2).share, 0);
  EXPECT_EQ(plan.workers.at(2).role.micro_batch, 1);
  EXPECT_EQ(causes_of(plan.notices), Words{"idle_workers"});
}

TEST_F(Planning, OnlyAutoFallsBack) {
  EXPECT_EQ(causes_of(plan_with({}).fallbacks), Words{"no_driver"});
  EXPECT_TRUE(plan_with({"resources.device=cpu"}).fallbacks.empty());
}

TEST_F(Planning, ABatchThatDoesNotFitIsSplit) {
  const std::string wide = "model.layers=[{dense: 4096}]";
  constexpr std::int64_t kForTheHeap = 512 << 10;
  const std::int64_t limit =
      plan_with({wide, "train.micro_batch=40"}).workers[0].planned_bytes + kForTheHeap;
  const Plan chosen = plan_with({wide, "resources.memory=" + std::to_string(limit) + "B"});
  EXPECT_EQ(chosen.workers[0].planned_bytes, limit - kForTheHeap);
  EXPECT_EQ(chosen.workers[0].role.micro_batch, 40);
  EXPECT_EQ(causes_of(chosen.notices), Words{"micro_batch_reduced"});

  only_host().available_bytes = limit;
  EXPECT_LT(plan_with({wide, "resources.memory=1G"}).workers[0].planned_bytes, limit);
}

TEST_F(Planning, TooLittleMemoryForOneRowGivesBothFigures) {
  const std::int64_t needed = plan_with({"train.micro_batch=1"}).workers[0].planned_bytes;
  const std::string refusal = refusal_of({"resources.memory=1KiB"});
  EXPECT_TRUE(contains(refusal, "needs " + format_bytes(needed)));
  EXPECT_TRUE(contains(refusal, "resources.memory is 1.0 KiB"));
  only_host().available_bytes = 1000;
  EXPECT_TRUE(contains(refusal_of({}), "900 B is available"));
}

TEST_F(Planning, BatchNormOverPartOfTheBatchIsAnnounced) {
  const std::string synced = "model.layers=[dense: 8, batch_norm]";
  const std::string unsynced = "model.layers=[dense: 8, batch_norm: {sync: false}]";
  const struct {
    std::vector<std::string> sets;
    bool announced;
  } cases[] = {
      {{synced, "resources.workers=2"}, false},  {{synced, "train.micro_batch=100"}, false},
      {{synced, "train.micro_batch=99"}, true},  {{unsynced}, false},
      {{unsynced, "resources.workers=2"}, true}, {{"train.micro_batch=10"}, false}};
  for (const auto& c : cases) {
    EXPECT_EQ(causes_of(plan_with(c.sets).warnings),
              c.announced ? Words{"batch_norm_partial"} : Words{})
        << &c - cases;
  }
}

TEST_F(Planning, OneHostNeedsNoMpirun) {
  only_host() = host_with({4, 4});
  only_host().mpirun.reset();
  const Plan plan = plan_with({});
  EXPECT_EQ(plan.workers.size(), 2U);
  EXPECT_TRUE(plan.notices.empty());
}

std::string value_of(const ProcessSpec& command, const std::string& name) {
  const auto found = std::ranges::find(command.environment, name, &EnvVariable::name);
  return found == command.environment.end() ? "unset" : found->value;
}

TEST_F(Planning, OneWorkerStartsDirectlyAndSeveralThroughAWrapper) {
  const LaunchSetting setting{.sites = {{.gpurun = "/opt/a b/gpurun", .scratch = "/scratch"}},
                              .env = {{"KEY", "a b"}}};
  const auto launch = [&](const std::vector<std::string>& sets) {
    return launch_commands(plan_with(sets), setting).front();
  };
  const ProcessSpec one = launch({}).first.value_or(ProcessSpec{});
  EXPECT_EQ(one.words, std::vector<std::string>{"/opt/a b/gpurun-trainer"});
  EXPECT_EQ(one.rank, 0);
  EXPECT_EQ(value_of(one, "KEY"), "a b");
  EXPECT_EQ(value_of(one, "OMP_PROC_BIND"), "false");

  const HostLaunch two = launch({"resources.workers=2"});
  const ProcessSpec wrapper = two.first.value_or(ProcessSpec{});
  EXPECT_EQ(wrapper.words, (Words{"/opt/a b/gpurun", "agent", "--keep-all", "2"}));
  EXPECT_EQ(wrapper.rank, kNoRank);
  EXPECT_EQ(value_of(two.trainers.at(1), "KEY"), "a b");
  EXPECT_EQ(value_of(two.trainers.at(1), "OMP_PROC_BIND"), "false");
}

}  // namespace
}  // namespace gpurun
