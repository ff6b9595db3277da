#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "runner/launch/pipe.h"
#include "runner/lease/gpu_lease.h"
#include "runner/lease/lessee.h"

namespace gpurun {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::vector<std::string> kFourGpus = {"GPU-a", "GPU-b", "GPU-c", "GPU-d"};

/// In a scope of this process, since tests run side by side.
Lessee lessee_with(std::int64_t ticket, std::int64_t runs_per_gpu = 1) {
  return {.scope = "test " + std::to_string(::getpid()),
          .run = ticket,
          .ticket = ticket,
          .runs_per_gpu = runs_per_gpu};
}

TEST(Claims, AreReadAsTheyWereSpelledAndFitASocketsName) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  const Claim claim{.kind = Claim::Kind::yields,
                    .gpu = kLargest,
                    .runs_per_gpu = ResourcesSpec::kMostRunsPerGpu,
                    .run = kLargest,
                    .since = microseconds_now() * 100,
                    .gpus = 1024,
                    .user = 0xFFFFFFFF,
                    .pid = 1 << 22,
                    .pid_namespace = 0xFFFFFFFF};
  EXPECT_EQ(parse_claim(spell_claim(claim)), claim);
  const auto name = publish_claim(claim);
  EXPECT_THAT(read_claims(), testing::Contains(claim));
}

TEST(Claims, OfAnotherFormAreIgnored) {
  for (const char* name :
       {"", "h", "h/1/1/1/1/1/1/1", "x/1/1/1/1/1/1/1/1", "h/1/1/1/1/1/1/1/1/1",
        "h/1/1/1/1/1/1/1/-1", "h/1/1/1/1/1/1/1/1\x1b[2J", "h/ffffffffffffffffff/1/1/1/1/1/1/1"}) {
    EXPECT_EQ(parse_claim(name), std::nullopt) << name;
  }
}

TEST(LeaseKeys, StayTheSameInEveryRelease) {
  EXPECT_EQ(lease_hash(""), 0xEF46DB3751D8E999 >> 1);  // XXH64's published value.
  EXPECT_EQ(lease_key("GPU-a", {}, {}), lease_hash("GPU-a", lease_hash("")));
}

TEST(Leases, TakeAllThatIsAskedForOrNothing) {
  GpuLease first;
  GpuLease second;
  ASSERT_TRUE(first.take(lessee_with(1), kFourGpus, {3, 3}));
  EXPECT_FALSE(second.take(lessee_with(2), kFourGpus, {2, 2}));
  EXPECT_THAT(second.held(), IsEmpty());
  EXPECT_TRUE(second.take(lessee_with(2), kFourGpus, {1, GpuCount::kAll}));
  EXPECT_THAT(second.held(), ElementsAre("GPU-d"));
  first.keep_only({"GPU-b"});
  EXPECT_TRUE(second.take(lessee_with(2), kFourGpus, {2, 2}));
  EXPECT_THAT(second.held(), ElementsAre("GPU-a", "GPU-d"));
}

TEST(Leases, LeaveFreeGpusToAnEarlierRunUnlessItYields) {
  GpuLease early;
  GpuLease late;
  early.queue(lessee_with(5), {"GPU-a", "GPU-b"}, 2, false);
  EXPECT_FALSE(late.take(lessee_with(6), {"GPU-a"}, {1, 1}));
  EXPECT_THAT(describe_tenancy(late.look(lessee_with(6), {"GPU-a"}).front()),
              testing::StartsWith("promised to "));
  EXPECT_TRUE(late.take(lessee_with(6), {"GPU-a", "GPU-c"}, {1, 1}));
  EXPECT_THAT(late.held(), ElementsAre("GPU-c"));
  EXPECT_TRUE(GpuLease().take(lessee_with(4), {"GPU-a"}, {1, 1}));
  early.queue(lessee_with(5), {"GPU-a", "GPU-b"}, 2, true);
  EXPECT_TRUE(late.take(lessee_with(6), {"GPU-a"}, {1, 1}));
}

TEST(Leases, AreSharedOnlyAmongRunsThatSayTheSameAndSpreadOut) {
  const std::vector<std::string> two = {"GPU-a", "GPU-b"};
  std::array<GpuLease, 5> leases;
  for (int i = 0; i < 4; ++i) {
    ASSERT_TRUE(leases.at(i).take(lessee_with(i, 2), two, {1, 1}));
    EXPECT_THAT(leases.at(i).held(), ElementsAre(two.at(i % 2)));
  }
  EXPECT_FALSE(leases[4].take(lessee_with(4, 2), two, {1, 1}));
  leases[0].keep_only({});
  for (const int other : {1, 3}) EXPECT_FALSE(leases[4].take(lessee_with(4, other), two, {1, 1}));
  EXPECT_TRUE(leases[4].take(lessee_with(4, 2), two, {1, 1}));
}

TEST(Leases, WithinAnotherTakeTurnsAmongThemselves) {
  GpuLease outer;
  ASSERT_TRUE(outer.take(lessee_with(1), {"GPU-a"}, {1, 1}));
  GpuLease stranger;
  stranger.queue(lessee_with(2), {"GPU-a"}, 1, false);
  const auto inner = [](std::int64_t ticket, std::vector<std::int64_t> within) {
    Lessee lessee = lessee_with(ticket);
    lessee.within = std::move(within);
    return lessee;
  };
  GpuLease child;
  EXPECT_TRUE(child.take(inner(3, {1}), {"GPU-a"}, {1, 1}));
  EXPECT_FALSE(GpuLease().take(inner(4, {1}), {"GPU-a"}, {1, 1}));
  EXPECT_TRUE(GpuLease().take(inner(5, {1, 3}), {"GPU-a"}, {1, 1}));
}

TEST(Leases, OfOneRunsProcessesLastUntilTheLastHasEnded) {
  std::array<GpuLease, 3> nodes;
  const auto take = [&](std::size_t node) {
    Lessee lessee = lessee_with(1);
    lessee.within = {lessee.run};
    return nodes.at(node).take(lessee, {"GPU-a"}, {1, 1});
  };
  for (std::size_t turn = 0; turn < 6; ++turn) {
    EXPECT_TRUE(take(turn % 3));
    nodes.at((turn + 1) % 3).keep_only({});
    EXPECT_FALSE(GpuLease().take(lessee_with(2), {"GPU-a"}, {1, 1}));
  }
}

TEST(Leases, EndWithAProcessThatIsKilled) {
  const Lessee lessee = lessee_with(1);
  const Pipe ready = make_pipe();
  const pid_t child = ::fork();
  if (child == 0) {
    GpuLease lease;
    const char taken = lease.take(lessee, kFourGpus, {4, 4}) ? 'y' : 'n';
    if (::write(ready.writer.get(), &taken, 1) == 1) ::pause();
    ::_exit(1);
  }
  char taken = 0;
  EXPECT_EQ(::read(ready.reader.get(), &taken, 1), 1);
  EXPECT_EQ(taken, 'y');
  EXPECT_FALSE(GpuLease().take(lessee_with(2), kFourGpus, {1, 1}));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  EXPECT_TRUE(GpuLease().take(lessee_with(2), kFourGpus, {4, 4}));
}

TEST(Leases, ServeRandomRunsInTheirOrderAndNeverTwoOnAGpu) {
  struct Run {
    GpuLease lease;
    std::int64_t wanted = 0;
    bool has_begun = false;
  };
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Run> runs(20);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    runs[i].wanted = 1 << (random() % 3);
    runs[i].lease.queue(lessee_with(static_cast<std::int64_t>(i)), kFourGpus, runs[i].wanted,
                        false);
  }
  std::size_t begun = 0;
  for (int turn = 0; turn < 20'000 && begun < runs.size(); ++turn) {
    const std::size_t i = random() % runs.size();
    Run& run = runs[i];
    if (run.has_begun) {
      run.lease.keep_only({});
    } else if (run.lease.take(lessee_with(static_cast<std::int64_t>(i)), kFourGpus,
                              {run.wanted, run.wanted})) {
      EXPECT_EQ(i, begun++);
      run.has_begun = true;
      run.lease.leave_queue();
    }
    for (const std::string& uuid : kFourGpus) {
      ASSERT_LE(std::ranges::count_if(runs, [&](const Run& one) { return one.lease.holds(uuid); }),
                1);
    }
  }
  EXPECT_EQ(begun, runs.size());
}

TEST(GpusWanted, FollowTheJob) {
  constexpr std::int64_t kAll = GpuCount::kAll;
  const struct {
    ResourcesSpec resources;
    bool is_command;
    std::int64_t least, most;
  } cases[] = {{{}, false, 1, kAll},
               {{.gpus = {.count = 2}}, false, 2, 2},
               {{.gpus = {.listed = {"0", "3", "1"}}}, true, 3, 3},
               {{.workers = 2}, false, 2, 2},
               {{.workers = 2}, true, 2, kAll},
               {{.workers = 4, .gpus = {.count = 2}}, false, 2, 2},
               {{.workers = 1, .gpus = {.count = 2}}, false, 1, 1},
               {{.workers = 1, .gpus = {.count = 2}}, true, 2, 2}};
  for (const auto& one : cases) {
    Job job{.resources = one.resources};
    if (one.is_command) job.command.words = {"true"};
    const GpuCount count = gpus_wanted(job);
    EXPECT_EQ(std::pair(count.least, count.most), std::pair(one.least, one.most));
  }
}

}  // namespace
}  // namespace gpurun
