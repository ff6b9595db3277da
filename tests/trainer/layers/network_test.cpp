#include "trainer/layers/network.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "trainer/graph/compiler.h"
#include "trainer/layers/default_layers.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

using Axes = std::vector<std::int64_t>;

constexpr Shape kVector{.channels = 7};
constexpr Shape kImage{.kind = ShapeKind::image, .height = 9, .width = 12, .channels = 3};
constexpr Shape kTokens{.kind = ShapeKind::tokens, .width = 11, .vocabulary = 30};

Network network_of(const std::string& layers, const Shape& input) {
  return make_network(read_layers(layers, "job.yaml"), input, {}, {.count = 3}, "job.yaml");
}

std::vector<std::pair<std::string, Axes>> tensors_of(const Network& network) {
  std::vector<std::pair<std::string, Axes>> tensors;
  tensors.reserve(network.parameters.size());
  for (const Parameter& p : network.parameters) tensors.emplace_back(p.name, p.shape);
  return tensors;
}

TEST(Network, NamesAndShapesAreThoseOfTheWeightsFile) {
  const Network network = network_of(R"(
- relu
- residual:
    layers:
      - conv2d: {filters: 4, kernel: 3, stride: 2, padding: same, bias: false}
      - batch_norm
- flatten)",
                                     kImage);
  const std::vector<std::pair<std::string, Axes>> expected = {
      {"layers.1.layers.0.weight", {4, 3, 3, 3}},
      {"layers.1.layers.1.weight", {4}},
      {"layers.1.layers.1.bias", {4}},
      {"layers.1.layers.1.running_mean", {4}},
      {"layers.1.layers.1.running_var", {4}},
      {"layers.1.shortcut.weight", {4, 3, 1, 1}},
      {"output.weight", {3, 120}},
      {"output.bias", {3}}};
  EXPECT_EQ(tensors_of(network), expected);
  EXPECT_EQ(network.parameter_count(), 108 + 8 + 12 + 363);
  for (const Parameter& p : network.parameters) {
    EXPECT_EQ(p.offset * 4 % kAlignment, 0);
    EXPECT_EQ(p.offset < network.layout.trained_floats, p.trained());
  }
}

TEST(Network, ALastDenseOfTheOutputsWidthIsTheOutput) {
  for (const auto& [layers, hidden] : std::vector<std::pair<std::string, std::size_t>>{
           {"[{dense: 3}]", 0},
           {"[{dense: {units: 3, activation: softmax}}]", 0},
           {"[{dense: {units: 3, activation: relu}}]", 1},
           {"[{dense: 4}]", 1},
           {"[]", 0}}) {
    EXPECT_EQ(network_of(layers, kVector).hidden.size(), hidden) << layers;
  }
}

TEST(Network, AShapeThatDoesNotFitIsRefusedWithItsCauseAndRemedy) {
  struct Case {
    const char* layers;
    Shape input;
    const char* cause;
    const char* remedy;
  };
  const std::vector<Case> cases = {
      {"[{dense: 5}]", kImage, "9 x 12", "flatten"},
      {"[{conv2d: {filters: 2, kernel: 10}}]", kImage, "10 x 10", "padding: same"},
      {"[{conv2d: {filters: 2, kernel: 3}}]", kImage, "7 x 10", "flatten"},
      {"[{conv2d: {filters: 2, kernel: 3}}]", kVector, "7 features", "conv1d"},
      {"[{conv1d: {filters: 2, kernel: 3}}]", kImage, "image", "conv2d"},
      {"[{max_pool: 2}]", kVector, "7 features", "remove"},
      {"[{dense: 5}]", kTokens, "11 tokens", "embedding"},
      {"[]", kTokens, "11 tokens", "embedding"},
      {"[{embedding: 5}]", kVector, "7 features", "dense"},
      {"[{dense: {units: 1, activation: sigmoid}}]", kVector, "sigmoid", "remove"},
      {"[{dense: 3}, sigmoid]", kVector, "sigmoid", "remove"},
      {"[{dense: {units: 4, activation: softmax}}]", kVector, "3 classes", "remove"},
      {"[{dense: {units: 3, activation: softmax}}, relu]", kVector, "softmax", "remove"},
      {"[{residual: {layers: [{conv2d: {filters: 3, kernel: 3}}]}}]", kImage, "7 x 10", "same"},
      {"[{residual: {layers: [flatten]}}]", kImage, "324 features", "out of the block"},
      {"[{dense: 100000}, {dense: 100000}]", kVector, "100000 x 100000", "smaller"},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.layers);
    try {
      static_cast<void>(network_of(c.layers, c.input));
      ADD_FAILURE() << "accepted";
    } catch (const Error& error) {
      const Diagnosis& diagnosis = error.diagnoses().front();
      EXPECT_EQ(diagnosis.fault, Fault::invalid_job);
      EXPECT_TRUE(diagnosis.where.starts_with("job.yaml"));
      EXPECT_NE(diagnosis.cause.find(c.cause), std::string::npos) << diagnosis.cause;
      EXPECT_NE(diagnosis.remedy.find(c.remedy), std::string::npos) << diagnosis.remedy;
    }
  }
}

TEST(DefaultModel, FitsEveryInputAndStaysSmall) {
  for (const std::int64_t a : {1, 2, 3, 7, 28, 300}) {
    for (const std::int64_t b : {1, 5, 28, 1000}) {
      for (const Shape& input :
           {Shape{ShapeKind::vector, 1, 1, b}, Shape{ShapeKind::tokens, 1, b, 1, a},
            Shape{ShapeKind::sequence, 1, b, a}, Shape{ShapeKind::image, a, b, 3}}) {
        const Network network =
            make_network(default_layers(input, ""), input, {}, {.count = 2}, "");
        EXPECT_LT(network.parameter_count(), 2'000'000);
      }
    }
  }
}

std::vector<std::pair<bool, std::int64_t>> collectives_of(const Program& program) {
  std::vector<std::pair<bool, std::int64_t>> found;
  for (const Operation& operation : program.operations) {
    if (const auto* reduce = std::get_if<op::AllReduce>(&operation)) {
      found.emplace_back(reduce->deferred, program[reduce->data].bytes());
    }
  }
  return found;
}

TEST(Compiler, RanksWithAnyRowsMakeTheSameCollectives) {
  const Network network =
      network_of("[{dense: 600}, batch_norm, {dense: 600}, batch_norm, {dense: 600}]", kVector);
  const Objective objective;
  const Compiler compiler(*network.graph, objective,
                          {.capacity = 9, .distributed = true, .sync_batch_norm = true});
  const auto full = collectives_of(compiler.training({.rows = 9}));
  EXPECT_EQ(full.size(), 7U);  // Each batch norm twice, and three buckets.
  EXPECT_EQ(collectives_of(compiler.training({.rows = 1})), full);
  EXPECT_EQ(collectives_of(compiler.training({.rows = 0})), full);
}

TEST(Compiler, InBf16OnlyActivationsAndACopyOfTheFactorsAreNarrow) {
  const Network network = network_of(
      "[{conv2d: {filters: 4, kernel: 3}}, batch_norm, flatten, {dense: 5}, layer_norm]", kImage);
  const Objective objective;
  const Compiler full(*network.graph, objective, {.capacity = 512});
  const Compiler half(*network.graph, objective, {.capacity = 512, .bf16 = true});
  EXPECT_LT(half.layout().bytes, full.layout().bytes * 3 / 4);

  const Program program = half.training({.rows = 7});
  const auto type = [&](TensorId id) { return program[id].dtype; };
  const auto& rounding = std::get<op::Activate>(program.operations.front());
  const Tensor copy = program[rounding.y];
  EXPECT_EQ(copy.offset, half.layout().bf16_weights.offset);
  const auto is_copied = [&](TensorId id) {
    return type(id) == DType::bf16 && program[id].offset >= copy.offset &&
           program[id].offset + program[id].bytes() <= copy.offset + copy.bytes();
  };
  for (const Operation& operation : program.operations) {
    if (const auto* o = std::get_if<op::Convolve>(&operation)) {
      EXPECT_TRUE(is_copied(o->weights) && is_copied(o->bias));
    } else if (const auto* product = std::get_if<op::Matmul>(&operation)) {
      EXPECT_EQ(type(product->a), DType::bf16);
      EXPECT_EQ(is_copied(product->b), !product->transpose_a);
      EXPECT_TRUE(!product->bias || type(product->bias) == type(product->c));
      EXPECT_TRUE(!product->transpose_a || type(product->c) == DType::f32);
    } else if (const auto* norm = std::get_if<op::Normalize>(&operation)) {
      EXPECT_TRUE(type(norm->statistics) == DType::f32 && type(norm->scale) == DType::f32);
    } else if (const auto* loss = std::get_if<op::Loss>(&operation)) {
      EXPECT_TRUE(type(loss->x) == DType::f32 && type(loss->dx) == DType::bf16);
    }
  }
  // A later micro-batch finds the copy as the first left it.
  EXPECT_TRUE(std::holds_alternative<op::LoadBatch>(
      half.training({.rows = 7, .first = false}).operations.front()));
  EXPECT_EQ(std::ranges::count(half.evaluation().tensors, DType::bf16, &Tensor::dtype), 0);
}

TEST(Compiler, FusesAConvolutionsReluAndAppliesItsSlopeBeforeUnpooling) {
  const Network network = network_of(
      "[{conv2d: {filters: 4, kernel: 3, activation: relu}}, {max_pool: 2}, flatten]", kImage);
  const Objective objective;
  const Program program =
      Compiler(*network.graph, objective, {.capacity = 2}).training({.rows = 2});
  EXPECT_TRUE(std::get<op::Convolve>(program.operations[1]).relu);
  const auto slope = std::ranges::find_if(program.operations, [](const Operation& operation) {
    return std::holds_alternative<op::ActivateBackward>(operation);
  });
  ASSERT_NE(slope, program.operations.end());
  EXPECT_EQ(program[std::get<op::ActivateBackward>(*slope).dx].count, 2 * 3 * 5 * 4);
}

TEST(Compiler, DumpsWhatEachPassMakes) {
  const Network network = network_of("[{dense: {units: 4, activation: relu}}]", kVector);
  const Objective objective{.rule = {.kind = OptimizerKind::sgd}};
  const std::string text = Compiler(*network.graph, objective, {.capacity = 2}).dump();
  EXPECT_THAT(text, testing::StartsWith(R"(# graph
v0 = input() [7]
v1 = linear(v0, layers.0.weight, layers.0.bias) [4]
v2 = activation(v1) [4]
v3 = linear(v2, output.weight, output.bias) [3]
v4 = loss(v3) [1]
)"));
  EXPECT_THAT(text,
              testing::HasSubstr("backward v2 activation\nbackward v1 linear\n\n# lowering\n"));
  EXPECT_THAT(text,
              testing::HasSubstr("matmul 2x4x7: t1 @0 @256 -> t2\nactivation [8]: t2 -> t5\n"));
  EXPECT_THAT(text,
              testing::HasSubstr(
                  "# fusion\nload batch [14]: -> t1 t0\nmatmul 2x4x7, relu: t1 @0 @256 -> t5\n"));
  EXPECT_THAT(text, testing::EndsWith("update [256]: @1280 @0 -> @0\n"));
}

}  // namespace
}  // namespace gpurun
