#include <gtest/gtest.h>

#include "runner/launch/slurm.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

TEST(Srun, EachRankIsPlacedByName) {
  const auto options_of = [](int first, int second) {
    std::string text;
    const std::vector<PlannedHost> hosts = {{"b", 0, first}, {"a", first, second}};
    for (const std::string& word : srun_ranks("srun", hosts, {"x"}).words) text += word + ' ';
    return text;
  };
  EXPECT_TRUE(contains(options_of(2, 2), "--nodelist=b,b,a,a --ntasks=4 --distribution=arbitrary"));
  EXPECT_TRUE(contains(options_of(1, 2), "--nodelist=b,a,a --ntasks=3 --distribution=arbitrary"));
}

TEST(Srun, SlurmsOwnStepsAreNoTasks) {
  for (const char* id : {"0", "17", "4294967280"}) EXPECT_TRUE(is_step_of_srun(id)) << id;
  // The batch script, salloc's shell and the step that adopts logins.
  for (const char* id : {"", "-5", "-6", "-4", "4294967291", "4294967290", "4294967292", "batch"}) {
    EXPECT_FALSE(is_step_of_srun(id)) << id;
  }
}

}  // namespace
}  // namespace gpurun
