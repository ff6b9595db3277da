#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "runner/runs/run_record.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

RunRecord record(const std::string& train, std::int64_t steps = 100,
                 const std::string& layers = "dense: 4", const std::string& file = "a.csv") {
  const std::string text = "{data: {train: " + file + ", target: y}, model: {layers: [" + layers +
                           "]}, train: {" + train + "}}";
  return {.experiment = read_experiment(text, "job"), .data = "1", .total_steps = steps};
}

TEST(RunRecord, NamesLengthAndMicroBatchMakeNoOtherExperiment) {
  EXPECT_EQ(difference(record("epochs: 1"),
                       record("epochs: 2, micro_batch: 4", 200, "dense: 4", "b.csv")),
            "");
}

TEST(RunRecord, WhatIsLearnedMakesAnotherExperiment) {
  const RunRecord plain = record("");
  EXPECT_EQ(difference(plain, record("seed: 1")), "its `train` section differs");
  EXPECT_EQ(difference(plain, record("", 100, "dense: 5")), "its model differs");
  EXPECT_EQ(difference(record("schedule: cosine"), record("schedule: cosine", 200)),
            "its schedule is over 100 steps, not 200");
  RunRecord other = plain;
  other.weights = "2";
  EXPECT_EQ(difference(plain, other), "its starting weights differ");
  other.data = "2";
  EXPECT_EQ(difference(plain, other), "its data differs");
}

}  // namespace
}  // namespace gpurun
