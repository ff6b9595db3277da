#include <gtest/gtest.h>

#include "runner/launch/srun.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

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

}  // namespace
}  // namespace gpurun
