#include "trainer/state/training_state.h"

#include <gtest/gtest.h>

#include <cmath>

namespace gpurun {
namespace {

TEST(TrainingState, ReadsAsItWasWritten) {
  const TrainingState written{.progress = {.step = 7, .epoch = 2, .rows = 99, .loss = 0.1},
                              .open_epoch = {.rows = 16, .loss = 1.0 / 3, .correct = 5},
                              .best = Scores{.rows = 4, .loss = 0.7},
                              .best_epoch = 1,
                              .workers = {{"cpu", 2, 8}}};
  const TrainingState read = read_state(write_state(written)).value_or(TrainingState{});
  EXPECT_EQ(read.progress.step, 7);
  EXPECT_EQ(read.open_epoch.loss, 1.0 / 3);
  EXPECT_EQ(read.workers, written.workers);
  EXPECT_EQ(write_state(read), write_state(written));
}

TEST(History, KeepsWhatCanBeRead) {
  const std::string first = write_measurement({.step = 3, .scores = {.loss = 1.0 / 3}});
  const std::string second = write_measurement({.step = 6, .scores = {.loss = std::nan("")}});
  const std::vector<MetricsRecord> history = read_history(first + "{\"st\n" + second + "{");
  ASSERT_EQ(history.size(), 2U);
  EXPECT_EQ(history[0].scores.loss, 1.0 / 3);
  EXPECT_TRUE(std::isnan(history[1].scores.loss));
}

}  // namespace
}  // namespace gpurun
