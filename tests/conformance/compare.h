#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "tests/conformance/values.h"

namespace gpurun::conformance {

/// A float32 result may differ from the float64 reference by this, times (|reference| + scale).
inline constexpr double kTolerance = 1e-5;

/// The scale of a sum of so many terms of about 1: cancellation does not shrink its error.
[[nodiscard]] double sum_scale(Count terms);

/// Whether every element is within the tolerance. NaN matches NaN, and nothing else.
[[nodiscard]] testing::AssertionResult close(const Values& actual, const Values& expected,
                                             double scale = 1);
/// For operations that only move values.
[[nodiscard]] testing::AssertionResult same(const Values& actual, const Values& expected);

/// Whether `dx` is the gradient of sum(dy * forward(x)), by central differences at the first and
/// last elements and some between.
[[nodiscard]] testing::AssertionResult is_gradient(
    const Values& dx, const std::function<Values(const Values&)>& forward, const Values& x,
    const Values& dy, double scale = 1);

}  // namespace gpurun::conformance
