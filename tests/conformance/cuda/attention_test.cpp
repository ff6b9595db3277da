// Attention in bfloat16 and TF32: by the project's kernels, by batched matmuls and by cuDNN.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/conformance/attention_trial.h"
#include "tests/conformance/cuda/gpu_under_test.h"
#include "trainer/backend/cuda/algorithm_shortlist.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/program/workspace.h"

namespace gpurun::conformance {
namespace {

using testing::HasSubstr;

/// The scale that allows for one rounding to bfloat16 of terms of about 1.
constexpr double kRoundedTerms = kBf16Rounding / kTolerance;

BackendFactory backend_with(const CudaOptions& options) {
  return {"cuda", [=](Communicator& group) { return make_cuda_backend(group, options); }};
}

/// `scale` is for the sums of probabilities times values. The gradients by queries and keys start
/// from a rounded y in any case.
void expect_bf16_reference(const AttentionTrial& trial, double scale) {
  const reference::Attended expected = trial.expected_results();
  EXPECT_TRUE(close_in_bf16(trial.results().y, expected.y, scale));
  EXPECT_TRUE(close(trial.results().statistics, expected.statistics, std::min(scale, 10.0)));
  const AttentionTrial::Three dx = trial.gradients();
  const AttentionTrial::Three expected_dx = trial.expected_gradients();
  EXPECT_TRUE(close_in_bf16(dx.q, expected_dx.q, kRoundedTerms + scale));
  EXPECT_TRUE(close_in_bf16(dx.k, expected_dx.k, kRoundedTerms + 2 * scale));
  EXPECT_TRUE(close_in_bf16(dx.v, expected_dx.v, 3 * scale));
}

TEST(Attention, InBf16ByTheKernels) {
  if (!gpu_under_test().obstacle.empty()) GTEST_SKIP() << gpu_under_test().obstacle;
  CudaOptions options = gpu_under_test().options;
  options.cublas = options.cudnn = "";
  // Heads and tokens begin and end within a word.
  AttentionTrial trial(backend_with(options),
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
  expect_bf16_reference(trial, 1);
}

class BatchedMatmulAttention : public testing::Test {
 protected:
  void SetUp() override {
    const std::string obstacle = gpu_under_test().library_obstacle();
    if (!obstacle.empty()) GTEST_SKIP() << obstacle;
    if (gpu_under_test().capability < 80) GTEST_SKIP() << "this GPU has no bfloat16 or TF32";
    options.cudnn = "";
    options.tf32 = true;
    options.log = [this](const std::string& line) { log += line + "\n"; };
  }

  void expect_by_matmuls(const AttentionTrial& trial, bool forward, bool backward) const {
    for (const bool pass : {false, true}) {
      const std::string method = trial.method_of(pass);
      EXPECT_EQ(method.find("cuBLASLt") != std::string::npos, pass ? backward : forward)
          << method << log;
    }
  }

  CudaOptions options = gpu_under_test().options;
  std::string log;
};

constexpr StepParams kDroppingStep{.seed = 0xFEDCBA987654321, .step = 70001, .first_position = 41};

TEST_F(BatchedMatmulAttention, AgreesWithTheReference) {
  for (const AttentionCase& of : std::vector<AttentionCase>{
           {.lengths = {70, 33}, .head_size = 64, .dropout = 0.1F, .fused = true},
           {.lengths = {21, 0, 9}, .padding = 3, .heads = 4, .key_heads = 2, .head_size = 32},
           {.lengths = {37, 1},
           .padding = 1,
           .heads = 3,
           .key_heads = 1,
           .head_size = 13,
           .causal = true,
           .dropout = 0.3F,
           .fused = true,
           .gap = 1}}) {
    for (const DType type : {DType::bf16, DType::f32}) {
      SCOPED_TRACE(of.describe() + (type == DType::bf16 ? ", in bf16" : ", in tf32"));
      AttentionTrial trial(backend_with(options), of, type);
      trial.run(kDroppingStep);
      expect_by_matmuls(trial, true, true);
      // TF32 has three bits more, but tensor cores may cut the others off.
      if (type == DType::f32) trial.expect_reference(kRoundedTerms / 4);
      if (type == DType::bf16) expect_bf16_reference(trial, kRoundedTerms);
    }
  }
}

TEST_F(BatchedMatmulAttention, TakesRowsInBlocksAndFollowsTheOffsetsOfEachRun) {
  options.workspace_bytes = kLeastGpuWorkspace;
  AttentionTrial trial(
      backend_with(options),
      {.lengths = {17, 3, 9, 1, 5}, .padding = 2, .heads = 24, .head_size = 61, .dropout = 0.2F});
  trial.run(kDroppingStep);
  expect_by_matmuls(trial, true, true);
  // Both passes take three of the five rows at a time, or two.
  EXPECT_THAT(log,
              testing::AllOf(HasSubstr("batch of 72 matmuls"), HasSubstr("batch of 48 matmuls")));
  trial.expect_reference(kRoundedTerms / 4);
  trial.draw_batch({0, 2, 0, 17, 0});
  trial.run();
  trial.expect_reference(kRoundedTerms / 4);
}

TEST_F(BatchedMatmulAttention, KeepsNaNWithinItsRowAndTakesScoresWhoseExponentialsOverflow) {
  AttentionTrial trial(backend_with(options),
                       {.lengths = {5, 3, 19}, .head_size = 4, .sharpness = 200});
  for (Values* values : {&trial.x.q, &trial.x.k, &trial.x.v, &trial.dy})
    std::fill_n(values->begin() + Count{5} * 4, 3 * 4, kNaN);
  trial.store_inputs();
  trial.run();
  expect_by_matmuls(trial, true, true);
  EXPECT_TRUE(close(trial.results().y, trial.expected_results().y, kRoundedTerms / 4));
  EXPECT_TRUE(close(trial.gradients().v, trial.expected_gradients().v, kRoundedTerms));
}

TEST_F(BatchedMatmulAttention, IsLeftOutWhereItDoesNotApply) {
  options.workspace_bytes = kLeastGpuWorkspace;
  const struct {
    AttentionCase of;
    bool tf32;
    const char* reason;
  } cases[] = {
      {{.lengths = {5}}, false, "no tensor cores"},
      {{.lengths = {5, 2}, .longest = 128}, true, "mostly padding"},
      {{.lengths = {5}, .heads = 100, .head_size = 1, .longest = 64}, true, "cannot hold"}};
  for (const auto& c : cases) {
    options.tf32 = c.tf32;
    AttentionTrial trial(backend_with(options), c.of);
    trial.run();
    expect_by_matmuls(trial, false, false);
    EXPECT_THAT(log, HasSubstr(c.reason));
  }
}

class CudnnAttention : public testing::Test {
 protected:
  void SetUp() override {
    const std::string obstacle = gpu_under_test().library_obstacle();
    if (!obstacle.empty()) GTEST_SKIP() << obstacle;
    if (gpu_under_test().capability < 80) GTEST_SKIP() << "this GPU has no bfloat16";
    if (cuda::CudnnApi(options.cudnn).cudnnGetVersion() < 91501)
      GTEST_SKIP() << "this cuDNN is older than 9.15.1";
    options.log = [this](const std::string& line) { log += line + "\n"; };
  }

  /// Which passes were cuDNN's.
  void expect_by_cudnn(const AttentionTrial& trial, bool forward, bool backward) const {
    for (const bool pass : {false, true}) {
      const std::string method = trial.method_of(pass);
      EXPECT_EQ(method.find("cuDNN") != std::string::npos, pass ? backward : forward)
          << method << log;
    }
  }
  static bool has_backward() { return gpu_under_test().capability < 100; }

  CudaOptions options = gpu_under_test().options;
  std::string log;
};

TEST_F(CudnnAttention, AgreesWithTheReference) {
  for (const AttentionCase& of : std::vector<AttentionCase>{
           {.lengths = {150, 33}, .head_size = 64, .causal = true, .fused = true},
           {.lengths = {70, 9}, .padding = 3, .heads = 4, .key_heads = 2, .head_size = 32},
           {.lengths = {37},
           .heads = 2,
           .key_heads = 1,
           .head_size = 13,
           .causal = true,
           .fused = true,
           .gap = 1}}) {
    SCOPED_TRACE(of.describe());
    AttentionTrial trial(backend_with(options), of, DType::bf16);
    trial.run();
    expect_by_cudnn(trial, true, has_backward());
    expect_bf16_reference(trial, kRoundedTerms);
  }
}

TEST_F(CudnnAttention, FollowsTheOffsetsOfEachRun) {
  AttentionTrial trial(backend_with(options),
                       {.lengths = {40, 9, 2}, .padding = 77, .longest = 128}, DType::bf16);
  trial.run();
  expect_by_cudnn(trial, true, has_backward());
  for (const std::vector<Count>& lengths : {std::vector<Count>{0, 128, 0}, {0, 0, 0}, {1, 0, 65}}) {
    SCOPED_TRACE(testing::PrintToString(lengths));
    trial.draw_batch(lengths);
    trial.run();
    expect_bf16_reference(trial, kRoundedTerms);
  }
}

TEST_F(CudnnAttention, IsLeftOutWhereItDoesNotApply) {
  const struct {
    AttentionCase of;
    DType type;
    const char* reason;
  } cases[] = {{{.lengths = {33}}, DType::f32, "not in bf16"},
               {{.lengths = {33}, .dropout = 0.1F}, DType::bf16, "dropout"},
               {{.lengths = {33}, .head_size = 136}, DType::bf16, "more than 128"},
               {{.lengths = {33, 2}}, DType::bf16, "mostly padding"}};
  for (const auto& c : cases) {
    AttentionTrial trial(backend_with(options), c.of, c.type);
    trial.run();
    expect_by_cudnn(trial, false, false);
    EXPECT_THAT(log, HasSubstr(c.reason));
  }
}

TEST_F(CudnnAttention, LeavesToTheMatmulsWhatTheWorkspaceCannotHold) {
  std::string steps_down;
  options.fell_back = [&](const Notice& notice) { steps_down += notice.message; };
  options.workspace_bytes = kLeastGpuWorkspace;
  // The forward pass fits, so the matmuls go on from cuDNN's statistics.
  AttentionTrial trial(backend_with(options),
                       {.lengths = {9}, .padding = 23, .heads = 16, .head_size = 128}, DType::bf16);
  trial.run();
  expect_by_cudnn(trial, true, false);
  expect_bf16_reference(trial, kRoundedTerms);
  EXPECT_THAT(trial.method_of(true), HasSubstr("cuBLASLt"));
  if (has_backward()) {
    EXPECT_THAT(steps_down, testing::ContainsRegex("batched matmuls.*needs a workspace"));
  }
}

/// As in the middle of training, for a batch of a token count that has not come before.
TEST_F(CudnnAttention, CompilingForMoreTokensAllocatesLittleAndLeavesTheArenaAlone) {
  const std::unique_ptr<Communicator> alone = make_single_communicator();
  const std::unique_ptr<Backend> backend = make_cuda_backend(*alone, options);
  constexpr Count kPlace = 4096;
  const std::vector<std::byte> before(6 * kPlace, std::byte{0xA5});
  backend->allocate(std::ssize(before));
  backend->write(0, before);
  const Count allocated = backend->usage().peak_bytes;
  std::vector<std::unique_ptr<Executable>> executables;
  for (const Count tokens : {64, 72, 80}) {
    Program program;
    const auto next = [&](DType dtype, Count count) {
      return program.add({dtype, count, std::ssize(program.tensors) * kPlace});
    };
    const TensorId x = next(DType::bf16, 24 * tokens);
    const TensorId dx = next(DType::bf16, 24 * tokens);
    op::Attend forward{{tokens,
                        2,
                        40,
                        1,
                        1,
                        8,
                        1,
                        false,
                        0,
                        0,
                        next(DType::i32, 3),
                        {x, 0, 24},
                        {x, 8, 24},
                        {x, 16, 24}},
                       next(DType::bf16, 8 * tokens),
                       next(DType::f32, tokens)};
    const TensorId dy = next(DType::bf16, 8 * tokens);
    for (const float dropout : {0.0F, 0.1F}) {
      forward.attention.dropout = dropout;
      program.operations.emplace_back(forward);
      program.operations.emplace_back(op::AttendBackward{forward.attention,
                                                         forward.y,
                                                         forward.statistics,
                                                         dy,
                                                         {dx, 0, 24},
                                                         {dx, 8, 24},
                                                         {dx, 16, 24}});
    }
    executables.push_back(backend->compile(program));
    EXPECT_THAT(executables.back()->method_of(0), HasSubstr("cuDNN"));
    EXPECT_THAT(executables.back()->method_of(3), HasSubstr("cuBLASLt"));
  }
  EXPECT_LE(backend->usage().peak_bytes, allocated + kPlace);
  std::vector<std::byte> after(before.size());
  backend->read(0, after);
  EXPECT_TRUE(after == before);
}

/// Nothing is executed.
TEST_F(CudnnAttention, HasDeterministicPlansForRealModelsWithinThePlannedWorkspace) {
  cuda::use_device(cuda::find_device(options.uuid));
  const cuda::Stream stream = cuda::make_stream();
  const cuda::Cudnn cudnn(options, stream);
  cuda::MemoryMeter meter;
  cuda::DeviceMemory memory(meter);
  memory.reserve(kAlignment);
  const struct {
    const char* model;
    op::Attention shape;
  } models[] = {{"ViT", {32 * Count{197}, 32, 197, 12, 12, 64}},
                {"GPT-2", {16 * Count{1024}, 16, 1024, 12, 12, 64, 0.125F, true}},
                {"Llama", {2 * Count{2048}, 2, 2048, 32, 8, 128, 0.088F, true}}};
  for (auto [model, shape] : models) {
    Program program;
    shape.q.tensor = program.add({.dtype = DType::bf16});
    program.operations = {op::AttendBackward{shape}};
    for (const bool backward : {false, has_backward()}) {
      cuda::Candidates candidates =
          cudnn.list(PaddedAttention(shape, backward), memory.pointer<std::byte>());
      for (cuda::Algorithm& algorithm : candidates.algorithms) {
        algorithm.plan = [plan = algorithm.plan] {
          return cuda::PlannedAlgorithm{[] {}, plan().workspace_bytes};
        };
      }
      cuda::AlgorithmShortlist shortlist(std::move(candidates),
                                         {gpu_workspace_for(program).most, true, true});
      const auto first = shortlist.first(1);
      EXPECT_TRUE(!first.empty() && first.front().tensor_cores)
          << model << (backward ? ", backward: " : ": ") << shortlist.obstacle(false).message;
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
