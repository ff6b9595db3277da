#include "runner/submit/requeue.h"

#include <gtest/gtest.h>

namespace gpurun {
namespace {

/// The position of the first event that is refused, or npos. A start is `s` and a time limit `l`;
/// a capital means that the run has advanced before it.
std::size_t first_refusal(const Job& job, const std::string& events) {
  RequeueCounts requeues;
  for (std::size_t i = 0; i < events.size(); ++i) {
    const char event = events[i];
    const RequeueEvent kind =
        event == 's' || event == 'S' ? RequeueEvent::start : RequeueEvent::time_limit;
    if (!decide_requeue(job, kind, event < 'a', requeues).empty()) return i;
  }
  return std::string::npos;
}

std::string repeated(const std::string& events, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += events;
  return all;
}

TEST(Requeue, EndsWithoutProgress) {
  const Job job;
  EXPECT_EQ(first_refusal(job, "slsl"), 3U);
  EXPECT_EQ(first_refusal(job, "slsLsl"), 5U);
  EXPECT_EQ(first_refusal(job, "slsSl"), std::string::npos);
  // As when it is preempted, or its node fails.
  EXPECT_EQ(first_refusal(job, repeated("s", 20)), 10U);
  EXPECT_EQ(first_refusal(job, "sssssS" + repeated("s", 20)), 15U);
}

TEST(Requeue, HasALimitWhereProgressCannotBeKnown) {
  Job job;
  EXPECT_EQ(first_refusal(job, repeated("sL", 1000)), std::string::npos);
  job.command.words = {"train"};
  EXPECT_EQ(first_refusal(job, repeated("sL", 1000)), 201U);
  job.slurm.requeues = 2;
  EXPECT_EQ(first_refusal(job, "sSSS"), 3U);
  job.slurm.requeues = 0;
  EXPECT_EQ(first_refusal(job, "sL"), 1U);
}

}  // namespace
}  // namespace gpurun
