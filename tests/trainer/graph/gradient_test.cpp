// One test holds every operation's gradient against finite differences of the loss.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "tests/trainer/graph/toy_model.h"
#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/batch_norm.h"
#include "trainer/graph/ops/convolution.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/layer_norm.h"
#include "trainer/graph/ops/loss.h"
#include "trainer/graph/ops/pool.h"

namespace gpurun::graph {
namespace {

using enum Parameter::Role;
constexpr Shape kVector{.channels = 5};
constexpr Shape kSequence{.kind = ShapeKind::sequence, .width = 6, .channels = 3};
constexpr Shape kImage{.kind = ShapeKind::image, .height = 5, .width = 4, .channels = 3};
constexpr Shape kTokens{.kind = ShapeKind::tokens, .width = 4, .vocabulary = 6};

Value convolve(Toy& t, const Value& x, std::int64_t size, std::int64_t stride, std::int64_t pad) {
  std::vector<std::int64_t> shape = {4, x.shape.channels, size};
  if (x.shape.kind == ShapeKind::image) shape.push_back(size);
  return t.graph.add(
      Convolution{x, square(x.shape, size, stride, pad), t.weight(shape), t.weight({4})});
}

Value batch_norm(Toy& t, const Value& x, Parameter::Role role = trained) {
  const std::int64_t c = x.shape.channels;
  return t.graph.add(
      BatchNorm{x, t.weight({c}, role), t.weight({c}), t.weight({c}, state), t.weight({c}, state)});
}

Value pool(Toy& t, const Value& x, op::PoolKind kind) {
  return t.graph.add(Pool{x, kind, square(x.shape, 3, 2, 1)});
}

/// As published ResNets begin, and with a batch norm in the shortcut.
Value resnet(Toy& t) {
  const Value stem = t.graph.add(Activate{batch_norm(t, convolve(t, t.input(kImage), 3, 1, 1))});
  const Value x = pool(t, stem, op::PoolKind::max);
  const Value y = batch_norm(t, convolve(t, x, 3, 2, 1));
  const Value shortcut = batch_norm(t, convolve(t, x, 1, 2, 0));
  return t.graph.add(Activate{t.graph.add(Add{y, shortcut}), Activation::tanh});
}

Value tied_embedding(Toy& t) {
  const Weight table = t.weight({kTokens.vocabulary, 3});
  const Value x = t.graph.add(Embedding{t.input(kTokens), table});
  return t.graph.add(Linear{t.graph.add(Activate{x, Activation::tanh}), table});
}

/// The second use adds to one gradient and starts the other.
Value half_tied_norms(Toy& t) {
  const Weight scale = t.weight({5});
  const Value x = t.graph.add(LayerNorm{t.learned(kVector), scale, t.weight({5})});
  return t.graph.add(LayerNorm{t.linear(x, 5), scale, t.weight({5})});
}

Value two_inputs(Toy& t) {
  const Value words = t.graph.add(Embedding{t.input(kTokens), t.weight({kTokens.vocabulary, 2})});
  const Value flat = t.graph.add(Reshape{words, {.channels = 8}});
  return t.graph.add(Add{flat, t.linear(t.input(kVector), 8)});
}

Value branches(Toy& t) {
  const Value x = t.learned(kVector);
  const Value view = t.graph.add(Reshape{x, kVector});
  return t.graph.add(Add{t.graph.add(Add{x, t.linear(view, 5)}), t.graph.add(Add{view, view})});
}

using Cases = std::map<std::string, std::function<Value(Toy&)>>;

Cases all_cases() {
  Cases cases = {
      {"linear", [](Toy& t) { return t.linear(t.learned(kSequence), 4); }},
      {"conv1d", [](Toy& t) { return convolve(t, t.learned(kSequence), 3, 2, 1); }},
      {"conv2d", [](Toy& t) { return convolve(t, t.learned(kImage), 3, 1, 1); }},
      {"pointwise", [](Toy& t) { return convolve(t, t.learned(kImage), 1, 1, 0); }},
      {"pointwise_strided", [](Toy& t) { return convolve(t, t.learned(kImage), 1, 2, 1); }},
      {"max_pool", [](Toy& t) { return pool(t, t.learned(kImage), op::PoolKind::max); }},
      {"average_pool", [](Toy& t) { return pool(t, t.learned(kImage), op::PoolKind::average); }},
      {"batch_norm", [](Toy& t) { return batch_norm(t, t.learned(kImage)); }},
      {"frozen_scale", [](Toy& t) { return batch_norm(t, t.learned(kVector), frozen); }},
      {"layer_norm",
       [](Toy& t) {
         return t.graph.add(LayerNorm{t.learned(kSequence), t.weight({3}), t.weight({3}), 0.25F});
       }},
      {"dropout",
       [](Toy& t) {
         return t.graph.add(Dropout{t.learned(kSequence), 0.4F});
       }},
      {"resnet", resnet},
      {"tied_embedding", tied_embedding},
      {"half_tied_norms", half_tied_norms},
      {"two_inputs", two_inputs},
      {"branches", branches}};
  for (int i = 1; i <= static_cast<int>(Activation::sigmoid); ++i) {
    cases["activation_" + std::to_string(i)] = [i](Toy& t) {
      return t.graph.add(Activate{t.learned(kVector), static_cast<Activation>(i)});
    };
  }
  return cases;
}

Graph graph_of(const std::string& name) {
  Toy toy;
  return toy.finish(all_cases().at(name)(toy));
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& one : all_cases()) names.push_back(one.first);
  return names;
}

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
