#include "trainer/backend/arithmetic/elementary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace gpurun {
namespace {

TEST(Elementary, FunctionsAreWithinAFewRoundingsOfTheTruth) {
  for (int i = -8700; i <= 8700; ++i) {
    const float x = static_cast<float>(i) * 0.00999F;
    const double exact = x;
    ASSERT_NEAR(math::exp(x) / std::exp(exact), 1, 3e-7) << x;
    ASSERT_NEAR(math::tanh(x), std::tanh(exact), 5e-7 * std::abs(std::tanh(exact))) << x;
    ASSERT_NEAR(math::sigmoid(x) * (1 + std::exp(-exact)), 1, 4e-7) << x;
    ASSERT_NEAR(math::normal_cdf(x), std::erfc(-exact / std::sqrt(2.0)) / 2, 4e-7) << x;
    const float positive = std::exp(x);
    ASSERT_NEAR(math::log(positive), std::log(double{positive}), 3e-7 * std::abs(exact)) << x;
  }
}

TEST(Elementary, NanStaysNanAndInfinitySaturates) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float result : {math::exp(kNan), math::log(kNan), math::tanh(kNan),
                             math::sigmoid(kNan), math::normal_cdf(kNan)}) {
    EXPECT_TRUE(std::isnan(result));
  }
  EXPECT_EQ(math::exp(-kInfinity), 0);
  EXPECT_EQ(math::tanh(-kInfinity), -1);
  EXPECT_EQ(math::sigmoid(kInfinity), 1);
  EXPECT_EQ(math::normal_cdf(kInfinity), 1);
}

}  // namespace
}  // namespace gpurun
