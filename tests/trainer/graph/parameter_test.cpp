// What a parameter's role, its group and a tie do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/trainer/graph/toys/cases.h"
#include "tests/trainer/graph/toys/toy_model.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/schedule.h"

namespace gpurun::graph {
namespace {

using Role = Parameter::Role;
constexpr Shape kFour{.channels = 4};

TEST(Roles, AFrozenStartCostsNoGradientMomentOrBackwardPass) {
  Toy toy;
  const ParameterRef frozen = toy.weight({300, 4}, Role::frozen);
  const Graph graph = toy.finish(toy.graph.add(Linear{toy.input(kFour), frozen}));
  EXPECT_THAT(dump(graph, with_gradients(graph)),
              testing::EndsWith("forward v3 linear\nbackward v3 linear\n"));

  ToyRun run(graph, {.kind = OptimizerKind::adamw, .weight_decay = 0.5});
  const std::int64_t trained = graph.layout().trained_floats;
  EXPECT_EQ(trained, 640 + 64);
  EXPECT_EQ(run.compiler().layout().gradients.count, trained);
  EXPECT_EQ(run.compiler().layout().second_moment.count, trained);
  const Floats before = run.weights();
  run.run({.rows = ToyRun::kRows});
  const Floats after = run.weights();
  EXPECT_EQ(graph[frozen].offset, trained);
  EXPECT_NE(after.front(), before.front());
  EXPECT_TRUE(std::equal(after.begin() + trained, after.end(), before.begin() + trained));
}

TEST(Groups, HaveTheirOwnRateAndDecay) {
  Toy toy;
  const ParameterRef slow = toy.weight({70, 4}, Role::trained, {.rate_scale = 0.25F});
  const ParameterRef bias = toy.weight({70}, Role::trained, {.decays = false});
  const Graph graph = toy.finish(toy.graph.add(Linear{toy.input(kFour), slow, bias}));
  EXPECT_EQ(graph.layout().groups.size(), 3U);

  constexpr double kDecay = 0.5;
  ToyRun run(graph, {.kind = OptimizerKind::sgd, .weight_decay = kDecay});
  const Floats before = run.weights();
  run.run({.rows = ToyRun::kRows});
  const Floats gradients = run.gradients();
  const Floats after = run.weights();
  for (const Parameter& p : graph.parameters()) {
    for (std::int64_t at = p.offset; at < p.offset + p.count(); ++at) {
      const double pull = gradients[at] + (p.group.decays ? kDecay * before[at] : 0);
      EXPECT_NEAR(after[at], before[at] - ToyRun::kRate * p.group.rate_scale * pull, 1e-5)
          << p.name;
    }
  }
}

TEST(Groups, KeepTheModelsOrderButForSmallOnes) {
  std::vector<Parameter> parameters = {{.shape = {1 << 20}, .group = {.rate_scale = 0.5F}},
                                       {.shape = {1 << 19}},
                                       {.shape = {64}, .group = {.decays = false}}};
  lay_out(parameters);
  EXPECT_EQ(parameters[2].offset, 0);
  EXPECT_EQ(parameters[0].offset, 64);
  EXPECT_EQ(parameters[1].offset, 64 + (1 << 20));
}

TEST(Roles, AFrozenBatchNormKeepsItsStatistics) {
  const Graph graph = graph_of("frozen_batch_norm");
  ToyRun run(graph);
  const Floats before = run.weights();
  run.run({.rows = ToyRun::kRows});
  const std::int64_t trained = graph.layout().trained_floats;
  const Floats after = run.weights();
  EXPECT_TRUE(std::equal(after.begin() + trained, after.end(), before.begin() + trained));
}

TEST(Parameters, MustFitTheirOperation) {
  Toy toy;
  const Value x = toy.input(kFour);
  EXPECT_THROW(toy.graph.add(Linear{x, toy.weight({4, 7})}), Error);
}

Graph tied_model() {
  Toy toy;
  const ParameterRef table = toy.weight({6, 4});
  const Value ids = toy.input({.kind = ShapeKind::tokens, .width = 3, .vocabulary = 6});
  return toy.finish(toy.graph.add(Linear{toy.graph.add(Embedding{ids, table}), table}));
}

TEST(Ties, InBf16OnlyTheProductReadsTheRoundedCopy) {
  const Objective objective{.loss = LossKind::mse};
  const Program program =
      Compiler(tied_model(), objective, {.capacity = 2, .bf16 = true}).training({.rows = 2});
  const auto& embed = std::get<op::Embed>(program.operations[2]);
  const auto& product = std::get<op::Matmul>(program.operations[3]);
  EXPECT_EQ(program[embed.table].dtype, DType::f32);
  EXPECT_EQ(program[embed.table].offset, 0);
  EXPECT_EQ(program[product.b].dtype, DType::bf16);
  EXPECT_EQ(program[product.b].offset,
            program[std::get<op::Activate>(program.operations[0]).y].offset);
}

TEST(Ties, AreExportedOnce) {
  const Graph graph = graph_of("half_tied_norms");
  Floats weights(graph.layout().total_floats);
  const std::string marker = "tied";
  std::ranges::copy(std::as_bytes(std::span(marker)),
                    std::as_writable_bytes(std::span(weights)).begin());
  onnx::Writer writer;
  static_cast<void>(to_onnx(graph, weights, {"ids"}, writer));
  const std::string file = writer.model({});
  ASSERT_NE(file.find(marker), std::string::npos);
  EXPECT_EQ(file.find(marker), file.rfind(marker));
}

}  // namespace
}  // namespace gpurun::graph
