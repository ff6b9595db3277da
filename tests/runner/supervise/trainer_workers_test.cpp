#include "runner/supervise/trainer_workers.h"

#include <csignal>

#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

/// How a worker behaves from the tenth second on.
enum class Conduct { slow, spins, sleeps, idle, silent, finished };

std::optional<Diagnosis> first_stall(const std::vector<Conduct>& conducts) {
  TrainerWorkers workers(conducts.size());
  const auto ranks = static_cast<int>(conducts.size());
  for (int rank = 0; rank < ranks; ++rank) {
    workers.greeted(rank, 100 + rank, 0s);
    workers.ready(rank);
  }
  for (std::int64_t second = 1; second < 100; ++second) {
    const std::chrono::seconds now(second);
    for (int rank = 0; rank < ranks; ++rank) {
      const Conduct conduct =
          second < 10 ? Conduct::slow : conducts[static_cast<std::size_t>(rank)];
      if (conduct == Conduct::slow) workers.beat(rank, {5, second}, now);
      if (conduct == Conduct::spins) workers.beat(rank, {6, second}, now);
      if (conduct == Conduct::sleeps) workers.beat(rank, {6, 9}, now);
      if (conduct == Conduct::idle) workers.beat(rank, {5, 10}, now);
      if (conduct == Conduct::finished) workers.finished(rank, {});
    }
    if (auto stall = workers.find_stall(now, 30s)) {
      EXPECT_GE(second, 40);
      EXPECT_LE(second, 41);
      return stall;
    }
  }
  return std::nullopt;
}

TEST(TrainerWorkers, NamesTheRankAtFaultAndNotItsWaitingPeers) {
  using enum Conduct;
  const struct {
    std::vector<Conduct> conducts;
    std::string expected;
  } cases[] = {
      {{spins, slow}, ""},
      {{finished, slow}, ""},
      {{silent}, "rank 0: the worker with pid 100 is frozen: it has been silent for 30 s"},
      {{spins, silent, spins},
       "rank 1: the worker with pid 101 is frozen: it has been silent for 30 s"},
      {{idle, silent}, "rank 1: the worker with pid 101 is frozen: it has been silent for 30 s"},
      {{finished, silent},
       "rank 1: the worker with pid 101 is frozen: it has been silent for 30 s"},
      {{spins, idle}, "rank 1: the worker with pid 101 is frozen: it has done no work for 30 s"},
      {{sleeps, idle}, "rank 1: the worker with pid 101 is frozen: it has done no work for 30 s"},
  };
  for (const auto& c : cases) {
    const std::optional<Diagnosis> stall = first_stall(c.conducts);
    EXPECT_EQ(stall ? stall->where + ": " + stall->cause : "", c.expected) << &c - cases;
  }
}

TEST(TrainerWorkers, GivesAWorkerLongerToStart) {
  TrainerWorkers workers(2);
  workers.greeted(0, 100, 1s);
  EXPECT_FALSE(workers.find_stall(19s, 1s));
  workers.beat(0, {0, 1}, 21s);
  const Diagnosis stall = workers.find_stall(21s, 1s).value();
  EXPECT_EQ(stall.where + ": " + stall.cause, "rank 1: the worker did not start within 20 s");
}

TEST(TrainerWorkers, ExplainsADeath) {
  TrainerWorkers workers(2);
  const struct {
    Exited exited;
    std::string cause;
  } cases[] = {
      {{.status = {.code = 5}}, "the worker exited with code 5"},
      {{.status = {.signal = SIGSEGV}}, "the worker was killed by signal 11 (SIGSEGV)"},
      {{.status = {.signal = SIGKILL}, .out_of_memory = true, .memory_limit = 1 << 25},
       "the worker was killed by the kernel because the host's memory ran out (the cgroup's limit "
       "is 32.0 MiB)"},
  };
  for (const auto& c : cases) EXPECT_EQ(workers.explain_exit(1, c.exited).cause, c.cause);
}

TEST(TrainerWorkers, QuotesOnlyTheEndOfTheRightLog) {
  TrainerWorkers workers(2);
  for (int line = 0; line < 1000; ++line) workers.wrote(1, "line " + std::to_string(line) + "\n");
  workers.wrote(kNoRank, "no slots\n");
  const std::string cause = workers.explain_exit(1, {}).cause;
  EXPECT_TRUE(contains(cause, "its log ends:\n    line 994\n"));
  EXPECT_TRUE(cause.ends_with("line 999"));
  EXPECT_FALSE(contains(workers.explain_exit(0, {}).cause, "log"));
  EXPECT_TRUE(contains(workers.explain_exit(kNoRank, {}).cause, "no slots"));
  EXPECT_THROW(workers.ready(2), Error);
}

TEST(Deadlock, IsOnlyWhenAllWaitInOneCollective) {
  const auto found_at = [](bool second_waits, bool advancing) {
    TrainerWorkers workers(2);
    for (const int rank : {0, 1}) {
      workers.greeted(rank, 100 + rank, 0s);
      workers.ready(rank);
    }
    for (std::int64_t second = 1; second < 200; ++second) {
      const std::chrono::seconds now(second);
      const std::int64_t collectives = advancing ? 5 + second : 5;
      workers.beat(0, {collectives, second, true}, now);
      workers.beat(1, {collectives, second, second_waits}, now);
      if (workers.find_deadlock(now, 60s)) return second;
    }
    return std::int64_t{0};
  };
  EXPECT_EQ(found_at(true, false), 62);
  EXPECT_EQ(found_at(false, false), 0);  // A slow step.
  EXPECT_EQ(found_at(true, true), 0);    // A slow link.
}

TEST(GpuRoster, AWorkerMayWaitInTheDriverButNotForEver) {
  TrainerWorkers workers(1, true);
  workers.greeted(0, 100, 0s);
  workers.beat(0, {}, 299s);
  EXPECT_FALSE(workers.find_stall(299s, 30s));
  workers.beat(0, {}, 301s);
  EXPECT_TRUE(contains(workers.find_stall(301s, 30s).value().cause, "done no work for 300 s"));

  TrainerWorkers silent(1, true);
  silent.greeted(0, 100, 0s);
  EXPECT_TRUE(contains(silent.find_stall(31s, 30s).value().cause, "been silent for 30 s"));
}

}  // namespace
}  // namespace gpurun
