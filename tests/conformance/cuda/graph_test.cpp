// Whole graphs on a GPU, against the CPU, whose gradients are held against finite differences.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/conformance/cuda/gpu_under_test.h"
#include "tests/trainer/graph/toys/cases.h"
#include "tests/trainer/graph/toys/toy_model.h"
#include "trainer/backend/cuda/cuda_backend.h"

namespace gpurun::conformance {
namespace {

void expect_the_cpus_gradients(bool bf16, double tolerance) {
  if (const std::string& obstacle = gpu_under_test().obstacle; !obstacle.empty())
    GTEST_SKIP() << obstacle;
  const auto make_gpu = [](Communicator& group) {
    CudaOptions options = gpu_under_test().options;
    options.cublas = options.cudnn = "";
    return make_cuda_backend(group, options);
  };
  for (const std::string& name : graph::case_names()) {
    const graph::Graph graph = graph::graph_of(name);
    graph::ToyRun on_cpu(graph);
    graph::ToyRun on_gpu(graph, {.kind = OptimizerKind::sgd}, make_gpu, bf16);
    const double loss = on_cpu.loss();
    EXPECT_NEAR(on_gpu.loss(), loss, tolerance * loss) << name;
    const graph::Floats expected = on_cpu.gradients();
    const graph::Floats actual = on_gpu.gradients();
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    EXPECT_LT(std::sqrt(error / size), tolerance) << name;
  }
}

TEST(Graphs, GiveTheCpusGradients) { expect_the_cpus_gradients(false, 1e-5); }
TEST(Graphs, InBf16GiveNearlyTheCpusGradients) { expect_the_cpus_gradients(true, 0.1); }

}  // namespace
}  // namespace gpurun::conformance
