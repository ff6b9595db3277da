#include <gtest/gtest.h>

#include <csignal>

#include "runner/supervise/restart_policy.h"

namespace gpurun {
namespace {

AttemptResult failed(Fault fault, int signal = 0) {
  return {.failure = {Diagnosis{.fault = fault}}, .signal = signal};
}

TEST(RestartPolicy, CountsRestartsSinceTheLastNewCheckpoint) {
  RestartPolicy policy(2);
  for (const std::int64_t step : {0, 0, 5, 5})
    EXPECT_TRUE(policy.allows(failed(Fault::peer_lost), step));
  EXPECT_FALSE(policy.allows(failed(Fault::peer_lost), 5));
  EXPECT_FALSE(RestartPolicy(0).allows(failed(Fault::peer_lost), 5));
}

TEST(RestartPolicy, RetriesOnlyWhatMayNotComeAgain) {
  for (const Fault fault : {Fault::peer_lost, Fault::device_fault, Fault::collective_failed})
    EXPECT_TRUE(RestartPolicy(3).allows(failed(fault), 0));
  for (const Fault fault : {Fault::diverged, Fault::invalid_data, Fault::internal})
    EXPECT_FALSE(RestartPolicy(3).allows(failed(fault), 0));
  EXPECT_FALSE(RestartPolicy(3).allows(failed(Fault::peer_lost, SIGTERM), 0));
  EXPECT_FALSE(RestartPolicy(3).allows(AttemptResult{}, 0));
}

TEST(RestartPolicy, AFailureMayBeFinalOrCostNoRestart) {
  AttemptResult result = failed(Fault::peer_lost);
  result.retry = AttemptResult::Retry::never;
  EXPECT_FALSE(RestartPolicy(3).allows(result, 0));

  result.retry = AttemptResult::Retry::free;
  RestartPolicy policy(1);
  EXPECT_TRUE(policy.allows(result, 0));
  EXPECT_TRUE(policy.allows(failed(Fault::peer_lost), 0));
  EXPECT_TRUE(policy.allows(result, 0));
  EXPECT_FALSE(policy.allows(failed(Fault::peer_lost), 0));
}

}  // namespace
}  // namespace gpurun
