#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <string>

#include "tests/conformance/values.h"
#include "trainer/backend/backend.h"
#include "trainer/comm/communicator.h"

namespace gpurun::conformance {

/// A back end under test. Each kind has a folder, whose backends.cpp lists them.
struct BackendFactory {
  std::string name;
  std::function<std::unique_ptr<Backend>(Communicator&)> make;
  /// Why it cannot be had on this host; empty if it can.
  std::function<std::string()> obstacle = [] { return std::string(); };
};

inline void PrintTo(const BackendFactory& factory, std::ostream* out) { *out << factory.name; }

/// The fixture of every case; each runs once per back end, on the same random numbers.
class Conformance : public testing::TestWithParam<BackendFactory> {
 protected:
  void SetUp() override {
    if (const std::string obstacle = GetParam().obstacle(); !obstacle.empty())
      GTEST_SKIP() << obstacle;
  }

  Draw draw;
};

}  // namespace gpurun::conformance
