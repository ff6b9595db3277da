// Attention on bfloat16 activations.
#include "tests/conformance/attention_trial.h"
#include "tests/conformance/cuda/gpu_under_test.h"
#include "trainer/backend/cuda/cuda_backend.h"

namespace gpurun::conformance {
namespace {

/// The backward pass starts from a rounded y, so gradients are off by some roundings of their
/// terms.
void expect_bf16_gradients(const AttentionTrial& trial) {
  const AttentionTrial::Three actual = trial.gradients();
  const AttentionTrial::Three expected = trial.expected_gradients();
  constexpr double kScale = kBf16Rounding / kTolerance;
  EXPECT_TRUE(close_in_bf16(actual.q, expected.q, kScale));
  EXPECT_TRUE(close_in_bf16(actual.k, expected.k, kScale));
  EXPECT_TRUE(close_in_bf16(actual.v, expected.v));
}

TEST(Attention, InBf16ByTheKernels) {
  if (!gpu_under_test().obstacle.empty()) GTEST_SKIP() << gpu_under_test().obstacle;
  const BackendFactory kernels{"cuda", [](Communicator& group) {
                                 CudaOptions options = gpu_under_test().options;
                                 options.cublas = options.cudnn = "";
                                 return make_cuda_backend(group, options);
                               }};
  // Heads and tokens begin and end within a word.
  AttentionTrial trial(kernels,
                       {.lengths = {66, 0, 7},
                        .padding = 2,
                        .heads = 2,
                        .key_heads = 1,
                        .head_size = 13,
                        .causal = true,
                        .dropout = 0.1F,
                        .fused = true,
                        .gap = 1},
                       DType::bf16);
  trial.run();
  const reference::Attended expected = trial.expected_results();
  EXPECT_TRUE(close_in_bf16(trial.results().y, expected.y));
  EXPECT_TRUE(close(trial.results().statistics, expected.statistics));
  expect_bf16_gradients(trial);
}

}  // namespace
}  // namespace gpurun::conformance
