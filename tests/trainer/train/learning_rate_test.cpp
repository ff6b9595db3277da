#include "trainer/train/learning_rate.h"

#include <gtest/gtest.h>

#include <vector>

namespace gpurun {
namespace {

TEST(Schedule, WarmsUpAndThenDecays) {
  TrainSpec train{.learning_rate = 2, .schedule = {ScheduleSpec::Kind::linear, 2}};
  const std::vector<double> expected = {1, 2, 2, 1.5, 1, 0.5};
  for (std::size_t step = 0; step < expected.size(); ++step) {
    EXPECT_DOUBLE_EQ(learning_rate_at(train, static_cast<std::int64_t>(step), 6), expected[step]);
  }
  train.schedule = {ScheduleSpec::Kind::cosine, 0};
  EXPECT_DOUBLE_EQ(learning_rate_at(train, 2, 6), 1.5);
}

}  // namespace
}  // namespace gpurun
