#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "runner/job/job.h"

namespace gpurun {

/// A test with an empty folder of its own, in which it can load job files.
class JobFolder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "gpurun-job-XXXXXX";
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    folder = std::filesystem::canonical(name);
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  Job load(const std::string& text, const std::vector<std::string>& sets = {},
           const std::string& file = "job.yaml") {
    // Truncating a file in place makes some file systems wait for the disk.
    std::filesystem::remove(folder / file);
    std::ofstream(folder / file, std::ios::binary) << text;
    return load_job(folder / file, sets);
  }

  /// Expects `action` to be refused as the user's mistake, with `part` in the message.
  static void expect_refusal(const std::string& part, const std::function<void()>& action) {
    try {
      action();
      ADD_FAILURE() << "nothing was refused with: " << part;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::invalid_job);
      EXPECT_NE(std::string(error.what()).find(part), std::string::npos)
          << error.what() << "\nlacks: " << part;
    }
  }

  std::filesystem::path folder;
};

}  // namespace gpurun
