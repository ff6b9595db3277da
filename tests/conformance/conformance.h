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

/// A back end under test. conformance.cpp lists them.
struct BackendFactory {
  std::string name;
  std::function<std::unique_ptr<Backend>(Communicator&)> make;
};

inline void PrintTo(const BackendFactory& factory, std::ostream* out) { *out << factory.name; }

/// The fixture of every case; each runs once per back end, on the same random numbers.
class Conformance : public testing::TestWithParam<BackendFactory> {
 protected:
  Draw draw;
};

}  // namespace gpurun::conformance
