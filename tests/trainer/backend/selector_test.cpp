#include "trainer/backend/cuda/algorithm_selector.h"

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "tests/runner/sandbox.h"

namespace gpurun::cuda {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kMiB = 1 << 20;

/// An algorithm of a made-up library.
struct Hardware {
  std::string name;
  double seconds = 1;
  bool tensor_cores = true;
  std::int64_t workspace_bytes = 0;
  bool deterministic = true;
  std::string refusal;
};

/// One worker's selector, and what it has said.
struct Worker {
  explicit Worker(const std::filesystem::path& cache = {})
      : options{.tf32 = true,
                .autotune = true,
                .algorithm_cache = cache,
                .log = [this](const std::string& line) { log += line + '\n'; }},
        selector(options, {.name = "A/B card"},
                 {.time =
                      [this](const Task& task) {
                        task();
                        ++timed;
                        return last.seconds;
                      },
                  .fall_back = [this](const std::string&,
                                      const Notice& notice) { steps_down.push_back(notice); }}) {}

  /// The name of what it takes within 8 MiB; empty for none.
  std::string pick(const std::vector<Hardware>& offers, bool hot = true) {
    Candidates candidates;
    for (const Hardware& hardware : offers) {
      const auto plan = [this, hardware] {
        if (!hardware.refusal.empty())
          throw_library_error("finalize", "NOT_SUPPORTED", hardware.refusal);
        return PlannedAlgorithm{[this, hardware] { last = hardware; }, hardware.workspace_bytes};
      };
      candidates.algorithms.push_back(
          {hardware.name, hardware.tensor_cores, hardware.deterministic, plan});
    }
    const auto selection = selector.select(
        {.library = {"lib", 10203}, .operation = "product", .hot = hot, .room = 8 * kMiB},
        candidates);
    if (!selection) return "";
    selection->task();
    EXPECT_THAT(selection->method, HasSubstr(last.name));
    return last.name;
  }

  CudaOptions options;
  AlgorithmSelector selector;
  Hardware last;
  int timed = 0;
  std::string log;
  std::vector<Notice> steps_down;
};

TEST(AlgorithmSelector, TimesOnlyHotOperationsAndNeedsAClearWin) {
  const std::vector<Hardware> offers = {{"a", 3}, {"b", 2}, {"c", 1.99}};
  Worker worker;
  EXPECT_EQ(worker.pick(offers, false), "a");
  EXPECT_EQ(worker.timed, 0);
  EXPECT_TRUE(worker.selector.choices().empty());
  EXPECT_EQ(worker.pick(offers), "b");
  EXPECT_EQ(worker.pick(offers), "b");
  EXPECT_EQ(worker.timed, 3);
  EXPECT_THAT(worker.log, HasSubstr("product in tf32: lib b, on tensor cores"));

  Worker untuned;
  untuned.options.autotune = false;
  EXPECT_EQ(untuned.pick(offers), "a");
  EXPECT_EQ(untuned.timed, 0);
}

TEST(AlgorithmSelector, PutsTensorCoresFirstButLetsTheLibrarysFavouriteWin) {
  const std::vector<Hardware> offers = {{"plain", 1, false}, {"tensor", 2}};
  Worker worker;
  EXPECT_EQ(worker.pick(offers, false), "tensor");
  EXPECT_EQ(worker.pick(offers), "plain");
  EXPECT_TRUE(worker.steps_down.empty());
}

TEST(AlgorithmSelector, SaysWhyItHasNoTensorCores) {
  const std::map<std::string, Hardware> obstacles = {
      {"workspace of 9.0 MiB, and there is room for 8.0 MiB", {.workspace_bytes = 9 * kMiB}},
      {"other bytes on every run", {.deterministic = false}},
      {"NOT_SUPPORTED: odd channels", {.refusal = "odd\nchannels"}},
      {"no such algorithm", {.name = "plain", .tensor_cores = false}}};
  for (const auto& [cause, hardware] : obstacles) {
    Worker worker;
    EXPECT_EQ(worker.pick({hardware, {"plain", 1, false}}), "plain");
    ASSERT_EQ(worker.steps_down.size(), 1U) << cause;
    EXPECT_EQ(worker.steps_down[0].cause, "no_tensor_cores");
    EXPECT_THAT(worker.steps_down[0].message, HasSubstr(cause));
    EXPECT_FALSE(worker.steps_down[0].remedy.empty());
    EXPECT_THAT(worker.log, HasSubstr(cause));
  }
  Worker in_fp32;
  in_fp32.options.tf32 = false;
  EXPECT_EQ(in_fp32.pick({{"plain", 1, false}}), "plain");
  EXPECT_TRUE(in_fp32.steps_down.empty());
}

TEST(AlgorithmSelector, StepsDownInTheLibrarysOwnWordsIfNothingWorks) {
  Worker worker;
  EXPECT_EQ(worker.pick({{.name = "a", .refusal = "too wide"}}), "");
  ASSERT_EQ(worker.steps_down.size(), 1U);
  EXPECT_EQ(worker.steps_down[0].cause, "library_failed");
  EXPECT_THAT(worker.steps_down[0].message, HasSubstr("too wide"));
}

TEST(AlgorithmSelector, KeepsToThePlanWhileThatWorks) {
  Worker first;
  EXPECT_EQ(first.pick({{"a", 2}, {"b", 1}}), "b");
  EXPECT_THAT(first.selector.choices(), ElementsAre(testing::Pair(HasSubstr("lib 1.2.3"), "b")));

  Worker resumed;
  resumed.selector.prefer(first.selector.choices());
  EXPECT_EQ(resumed.pick({{"a", 1}, {"b", 2}}), "b");
  EXPECT_EQ(resumed.timed, 0);

  Worker cramped;
  cramped.selector.prefer(first.selector.choices());
  EXPECT_EQ(cramped.pick({{"a", 2}, {"b", 1, true, 9 * kMiB}}), "a");
  ASSERT_EQ(cramped.steps_down.size(), 1U);
  EXPECT_THAT(cramped.steps_down[0].message, HasSubstr("the plan's b does not work now"));
}

TEST(AlgorithmSelector, ALaterRunTakesTheCachedWinnerWhileThatExists) {
  const Sandbox cache;
  EXPECT_EQ(Worker(cache.path()).pick({{"a", 2}, {"b", 1}}), "b");
  Worker later(cache.path());
  EXPECT_EQ(later.pick({{"a", 1}, {"b", 2}}), "b");
  EXPECT_EQ(later.timed, 0);
  EXPECT_EQ(Worker(cache.path()).pick({{"a", 2}, {"c", 1}}), "c");
  EXPECT_EQ(Worker(cache.path()).pick({{"a", 1}, {"b", 1}, {"c", 2}}), "c");
  EXPECT_EQ(Worker(cache.path() / "no" / "folder").pick({{"a", 2}, {"b", 1}}), "b");
}

TEST(AlgorithmCache, TheFirstToSettleWins) {
  const Sandbox folder;
  const AlgorithmCache cache(folder.path());
  EXPECT_EQ(cache.find("x"), std::nullopt);
  EXPECT_EQ(cache.settle("x", "a"), "a");
  EXPECT_EQ(AlgorithmCache(folder.path()).settle("x", "b"), "a");
}

}  // namespace
}  // namespace gpurun::cuda
