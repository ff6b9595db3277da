#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "tests/conformance/values.h"

namespace gpurun::conformance {

/// A float32 result may differ from the float64 reference by this, times (|reference| + scale).
inline constexpr double kTolerance = 1e-5;

/// A bfloat16 result may differ by this part of itself besides: half of its last place.
inline constexpr double kBf16Rounding = 1.0 / 256;

/// The scale of a sum of so many terms of about 1: cancellation does not shrink its error.
[[nodiscard]] double sum_scale(Count terms);

/// Whether every element is within the tolerance. NaN matches NaN, and nothing else.
[[nodiscard]] testing::AssertionResult close(const Values& actual, const Values& expected,
                                             double scale = 1);
/// As `close`, for a result that was rounded to bfloat16. One that was rounded before something was
/// added to it has the `earlier` value's error too.
[[nodiscard]] testing::AssertionResult close_in_bf16(const Values& actual, const Values& expected,
                                                     double scale = 1, const Values& earlier = {});
/// For operations that only move values.
[[nodiscard]] testing::AssertionResult same(const Values& actual, const Values& expected);

/// Whether `dx` is the gradient of sum(dy * forward(x)), by central differences at the first and
/// last elements and some between.
[[nodiscard]] testing::AssertionResult is_gradient(
    const Values& dx, const std::function<Values(const Values&)>& forward, const Values& x,
    const Values& dy, double scale = 1);

}  // namespace gpurun::conformance
