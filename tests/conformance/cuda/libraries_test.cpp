// What only the CUDA libraries have: a workspace to cap, and tensor cores.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/conformance/cuda/gpu_under_test.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/cuda/algorithm_shortlist.h"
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

/// Asks cuDNN for plans, and executes none.
class Planner {
 public:
  explicit Planner(bool tf32) : cudnn_(open(tf32), stream_) { memory_.reserve(4 * kAlignment); }

  /// What would be taken first for each of the three passes. A pass without a plan fails the test.
  std::vector<cuda::AlgorithmShortlist::Entry> plan(const Window& window, Count filters, bool bf16,
                                                    cuda::AlgorithmShortlist::Limits limits) {
    using Result = cuda::ConvolutionPass::Result;
    std::vector<cuda::AlgorithmShortlist::Entry> entries;
    for (const Result result : {Result::y, Result::x, Result::weights}) {
      cuda::Candidates candidates = cudnn_.list({.result = result,
                                                 .window = window,
                                                 .filters = filters,
                                                 .bf16 = bf16,
                                                 .x = memory_.pointer(),
                                                 .weights = memory_.pointer(kAlignment),
                                                 .y = memory_.pointer(2 * kAlignment)},
                                                memory_.pointer(3 * kAlignment));
      for (cuda::Algorithm& algorithm : candidates.algorithms) {
        algorithm.plan = [plan = algorithm.plan] {
          return cuda::PlannedAlgorithm{[] {}, plan().workspace_bytes};
        };
      }
      cuda::AlgorithmShortlist shortlist(std::move(candidates), limits);
      const std::vector<cuda::AlgorithmShortlist::Entry> first = shortlist.first(1);
      EXPECT_EQ(first.size(), 1U) << "pass " << static_cast<int>(result) << ": "
                                  << shortlist.obstacle(false).message;
      entries.insert(entries.end(), first.begin(), first.end());
    }
    return entries;
  }

 private:
  static CudaOptions open(bool tf32) {
    CudaOptions options = gpu_under_test().options;
    options.tf32 = tf32;
    return options;
  }
  static cuda::Stream stream_on_gpu() {
    cuda::use_device(cuda::find_device(gpu_under_test().options.uuid));
    return cuda::make_stream();
  }

  cuda::Stream stream_ = stream_on_gpu();
  cuda::Cudnn cudnn_;
  cuda::MemoryMeter meter_;
  cuda::DeviceMemory memory_{meter_};
};

void expect_plans_within_the_cap(const Window& window, Count filters) {
  for (const bool tf32 : {false, true}) {
    Planner planner(tf32);
    for (const Count cap : {kLeastGpuWorkspace, 256 * kMiB}) {
      SCOPED_TRACE(fmt::format("tf32 {}, cap {}", tf32, cap));
      for (const auto& entry : planner.plan(window, filters, false, {cap, true, tf32}))
        EXPECT_LE(entry.plan.workspace_bytes, cap);
    }
  }
}

/// The distinct convolutions of ResNet-50 at 224 pixels, with the stride in a block's second.
Program resnet_50(Count rows) {
  Program program;
  const auto add = [&](Count side, Count channels, Count size, Count stride, Count filters) {
    const WindowAxis slide{side, side / stride, size, stride, size / 2};
    program.operations.emplace_back(
        op::Convolve{.window = {rows, channels, slide, slide}, .filters = filters});
  };
  add(224, 3, 7, 2, 64);
  for (Count side = 56, channels = 64, width = 64; width <= 512; width *= 2) {
    const Count stride = width == 64 ? 1 : 2;
    add(side, channels, 1, 1, width);
    add(side, width, 3, stride, width);
    add(side, channels, 1, stride, 4 * width);
    side /= stride;
    channels = 4 * width;
    add(side, channels, 1, 1, width);
    if (stride == 1) continue;
    add(side, width, 3, 1, width);
    add(side, width, 1, 1, channels);
  }
  return program;
}

TEST_F(Libraries, EveryConvolutionOfResNet50GetsTensorCores) {
  if (gpu_under_test().capability < 80) GTEST_SKIP() << "this GPU has no TF32 or bf16";
  const Program program = resnet_50(gpu_under_test().capability >= 90 ? 256 : 32);
  ASSERT_EQ(program.operations.size(), 23U);
  const Count room = gpu_workspace_for(program).most;
  Planner planner(true);
  for (const Operation& operation : program.operations) {
    const auto& o = std::get<op::Convolve>(operation);
    for (const bool bf16 : {false, true}) {
      for (const auto& entry : planner.plan(o.window, o.filters, bf16, {room, true, true})) {
        EXPECT_TRUE(entry.tensor_cores)
            << fmt::format("{} for {} pixels of {} channels to {} filters, bf16 {}", entry.name,
                           o.window.width.input, o.window.channels, o.filters, bf16);
      }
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
