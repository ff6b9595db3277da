// One test holds every operation's gradient against finite differences of the loss.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "tests/trainer/graph/toys/cases.h"
#include "tests/trainer/graph/toys/toy_model.h"
#include "trainer/graph/ops/loss.h"

namespace gpurun::graph {
namespace {

class Gradient : public testing::TestWithParam<std::string> {};

TEST_P(Gradient, AgreesWithFiniteDifferences) {
  const Graph graph = graph_of(GetParam());
  ToyRun run(graph);
  const double loss = run.loss();
  const Floats weights = run.weights();
  const Floats gradients = run.gradients();
  double largest = 0;
  for (const float gradient : gradients) largest = std::max<double>(largest, std::abs(gradient));
  ASSERT_GT(largest, 0.01);

  constexpr float kStep = 1.0F / 512;
  // The loss is a float32, and so has an error of its own.
  const double tolerance = 1e-3 * largest + 2e-7 * loss / kStep;
  std::int64_t kinks = 0;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.trained()) continue;
    for (std::int64_t at = parameter.offset; at < parameter.offset + parameter.count(); ++at) {
      const auto secant = [&](float step) {
        run.set_weight(at, weights[at] + step);
        return (run.loss() - loss) / step;
      };
      // Each side's slope, with the curvature taken out. They differ at the kink of a ReLU or a
      // maximum.
      const double right = 2 * secant(kStep) - secant(2 * kStep);
      const double left = 2 * secant(-kStep) - secant(-2 * kStep);
      run.set_weight(at, weights[at]);
      if (std::abs(right - left) > 2 * tolerance) {
        ++kinks;
      } else {
        EXPECT_NEAR(gradients[at], (left + right) / 2, tolerance)
            << parameter.name << " at " << at - parameter.offset;
      }
    }
  }
  EXPECT_LE(kinks, count_trained(graph.parameters()) / 10);
}

TEST_P(Gradient, OfASecondMicroBatchIsAdded) {
  ToyRun run(graph_of(GetParam()));
  run.loss();
  const Floats once = run.gradients();
  run.run({.rows = ToyRun::kRows, .first = false, .last = false});
  const Floats twice = run.gradients();
  for (std::size_t i = 0; i < once.size(); ++i) {
    EXPECT_NEAR(twice[i], 2 * once[i], 1e-5 * (1 + std::abs(once[i]))) << i;
  }
}

TEST_P(Gradient, OfAWorkerWithoutRowsIsZero) {
  ToyRun run(graph_of(GetParam()));
  run.loss();
  run.run({.rows = 0, .last = false});
  const Floats gradients = run.gradients();
  EXPECT_EQ(gradients, Floats(gradients.size()));
}

TEST_P(Gradient, AndTheStateAreTheSameWithRecomputation) {
  const Graph graph = graph_of(GetParam());
  ToyRun kept(graph);
  ToyRun again(graph, {.kind = OptimizerKind::sgd}, nullptr, false, /*recompute=*/true);
  EXPECT_EQ(again.loss(), kept.loss());
  EXPECT_EQ(again.gradients(), kept.gradients());
  EXPECT_EQ(again.weights(), kept.weights());
}

INSTANTIATE_TEST_SUITE_P(Ops, Gradient, testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

TEST(GradientCases, CoverEveryOperation) {
  std::set<std::string> covered = {std::string(Loss::kName)};  // Each case ends in it.
  for (const std::string& name : case_names()) {
    const Graph graph = graph_of(name);
    for (int node = 0; node < graph.size(); ++node) covered.emplace(graph.node(node).name);
  }
  std::set<std::string> files;
  for (const auto& file :
       std::filesystem::directory_iterator(GPURUN_SOURCE_DIR "/trainer/graph/ops")) {
    files.insert(file.path().stem());
  }
  EXPECT_EQ(covered, files);
}

}  // namespace
}  // namespace gpurun::graph
