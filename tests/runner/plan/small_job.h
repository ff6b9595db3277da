#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "runner/plan/plan.h"
#include "tests/runner/sandbox.h"

namespace gpurun {

using Words = std::vector<std::string>;

inline Words causes_of(const std::vector<Notice>& notices) {
  Words causes(notices.size());
  std::ranges::transform(notices, causes.begin(), &Notice::cause);
  return causes;
}

/// A test that plans a small job on `hardware`.
class SmallJob : public testing::Test {
 protected:
  SmallJob() {
    ::setenv("XDG_CACHE_HOME", (folder.path() / "cache").c_str(), 1);
    std::string table = "a,b,y\n";
    for (int row = 0; row < 200; ++row) {
      table += std::to_string(row * 0.37) + ',' + std::to_string(row * 7 % 31 * 0.5) +
               (row % 2 == 0 ? ",even\n" : ",odd\n");
    }
    folder.write("table.csv", table);
    folder.write("job.yaml",
                 "data: {train: table.csv, target: y}\nmodel: {layers: [dense: 512]}\n"
                 "train: {batch_size: 100, epochs: 1}\n");
  }

  Plan plan_with(const Words& sets = {}) {
    const Job job = load_job(folder.path() / "job.yaml", sets);
    TrainingSetup setup = make_training_setup(job.experiment);
    setup.notices.clear();
    setup.warnings.clear();
    return make_plan(job, setup, hardware);
  }

  std::string refusal_of(const Words& sets, Fault fault = Fault::missing_resource) {
    try {
      plan_with(sets);
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), fault);
      return error.what();
    }
    return "no error";
  }

  Sandbox folder;
  Hardware hardware;
};

}  // namespace gpurun
