// What only the CUDA libraries have: a workspace to cap, and TF32.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/conformance/cuda/gpu_under_test.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/program/workspace.h"

namespace gpurun::conformance {
namespace {

constexpr Count kMiB = Count{1} << 20;

class Libraries : public testing::Test {
 protected:
  void SetUp() override {
    const std::string obstacle = gpu_under_test().library_obstacle();
    if (!obstacle.empty()) GTEST_SKIP() << obstacle;
  }
};

/// The most workspace that cuDNN's plans for the three passes take, within `cap`.
Count largest_plan(const Window& window, Count filters, bool tf32, Count cap) {
  using Result = cuda::ConvolutionPass::Result;
  CudaOptions options = gpu_under_test().options;
  options.tf32 = tf32;
  cuda::use_device(cuda::find_device(options.uuid));
  const cuda::Stream stream = cuda::make_stream();
  const cuda::Cudnn cudnn(options, stream);
  cuda::Meter meter;
  cuda::DeviceMemory workspace(meter);
  cuda::DeviceMemory tensors(meter);
  workspace.reserve(cap);
  tensors.reserve(3 * kAlignment);  // No plan is executed.
  Count most = 0;
  for (const Result result : {Result::y, Result::x, Result::weights}) {
    const auto plan = cudnn.plan({.result = result,
                                  .window = window,
                                  .filters = filters,
                                  .x = tensors.pointer<float>(),
                                  .weights = tensors.pointer<float>(kAlignment),
                                  .y = tensors.pointer<float>(2 * kAlignment)},
                                 workspace.pointer(), cap, [](const cuda::Task&) { return true; });
    EXPECT_TRUE(plan.has_value()) << "pass " << static_cast<int>(result);
    if (plan) most = std::max(most, plan->workspace_bytes);
  }
  return most;
}

void expect_plans_within_the_cap(const Window& window, Count filters) {
  for (const bool tf32 : {false, true}) {
    for (const Count cap : {kLeastGpuWorkspace, 256 * kMiB}) {
      SCOPED_TRACE(fmt::format("tf32 {}, cap {}", tf32, cap));
      EXPECT_LE(largest_plan(window, filters, tf32, cap), cap);
    }
  }
}

TEST_F(Libraries, AConv1dOver87ChannelsIsPlannedWithinTheCap) {
  for (const Count length : {128, 200, 255}) {
    SCOPED_TRACE(length);
    expect_plans_within_the_cap(
        {.rows = 128, .channels = 87, .width = {.input = length, .output = length - 6, .size = 7}},
        256);
  }
}

// Left to choose, cuDNN takes over a gibibyte for this one.
TEST_F(Libraries, AKernelAsWideAsItsImageIsPlannedWithinTheCap) {
  expect_plans_within_the_cap({.rows = 128,
                               .channels = 1,
                               .height = {.input = 256, .output = 252, .size = 5},
                               .width = {.input = 300, .output = 1, .size = 300}},
                              100);
}

TEST_F(Libraries, Tf32RoundsTheInputsAndFp32DoesNot) {
  if (gpu_under_test().capability < 80) GTEST_SKIP() << "this GPU has no TF32";
  constexpr Count kSide = 256;
  // The last term is lost to TF32's ten bits of mantissa.
  const double value = 1 + std::ldexp(1.0, -13);
  for (const bool tf32 : {false, true}) {
    CudaOptions options = gpu_under_test().options;
    options.tf32 = tf32;
    Trial trial({"cuda", [&](Communicator& group) { return make_cuda_backend(group, options); }});
    const TensorId c = trial.output(kSide * kSide);
    trial.run({op::Matmul{.m = kSide,
                          .n = kSide,
                          .k = kSide,
                          .a = trial.input(Values(kSide * kSide, value)),
                          .b = trial.input(Values(kSide * kSide, 1)),
                          .c = c}});
    EXPECT_TRUE(close(trial[c], Values(kSide * kSide, kSide * (tf32 ? 1 : value)), 0))
        << "tf32 " << tf32;
  }
}

}  // namespace
}  // namespace gpurun::conformance
