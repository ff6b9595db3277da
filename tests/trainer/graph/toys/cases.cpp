#include "tests/trainer/graph/toys/cases.h"

#include <functional>
#include <map>

#include "tests/trainer/graph/toys/toy_model.h"
#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/adapted_linear.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/add_positions.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/average.h"
#include "trainer/graph/ops/batch_norm.h"
#include "trainer/graph/ops/bins.h"
#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/convolution.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/layer_norm.h"
#include "trainer/graph/ops/layer_scale.h"
#include "trainer/graph/ops/multiply.h"
#include "trainer/graph/ops/next_token.h"
#include "trainer/graph/ops/patch_tokens.h"
#include "trainer/graph/ops/pool.h"
#include "trainer/graph/ops/rms_norm.h"
#include "trainer/graph/ops/rotary.h"
#include "trainer/graph/ops/token_part.h"
#include "trainer/graph/ops/token_pool.h"
#include "trainer/graph/ops/view.h"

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

Value batch_norm(Toy& t, const Value& x, Parameter::Role scale = trained,
                 Parameter::Role shift = trained) {
  const std::int64_t c = x.shape.channels;
  return t.graph.add(BatchNorm{x, t.weight({c}, scale), t.weight({c}, shift), t.weight({c}, state),
                               t.weight({c}, state)});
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
  const ParameterRef table = t.weight({kTokens.vocabulary, 3});
  const Value x = t.graph.add(Embedding{t.input(kTokens), table});
  return t.graph.add(Linear{t.graph.add(Activate{x, Activation::tanh}), table});
}

/// The second use adds to one gradient and starts the other.
Value half_tied_norms(Toy& t) {
  const ParameterRef scale = t.weight({5});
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

Value attend(Toy& t, const Value& x, float dropout) {
  return t.graph.add(Attention{t.linear(x, 4), t.linear(x, 4), t.linear(x, 4), 2, dropout, 1});
}

/// Rows of several lengths, with padding after the last.
Value packed_text(Toy& t) {
  using Part = TokenPart::Part;
  const Value ids =
      t.input({.kind = ShapeKind::tokens, .width = 4, .vocabulary = 6, .packed = true});
  Value x = t.graph.add(Embedding{ids, t.weight({6, 3})});
  for (const Part part : {Part::position, Part::mark}) {
    x = t.graph.add(
        Add{x, t.graph.add(Embedding{t.graph.add(TokenPart{ids, part, 4}), t.weight({4, 3})})});
  }
  return t.graph.add(TokenPool{attend(t, t.graph.add(Dropout{x, 0.25F}), 0.25F)});
}

/// With `stored` positions, which are interpolated unless there is one for each token.
Value patches(Toy& t, std::int64_t stored) {
  const Value grid = convolve(t, t.input(kImage), 2, 2, 0);
  const std::int64_t tokens = 1 + grid.shape.cells();
  const Value x = t.graph.add(
      PatchTokens{grid, t.weight({1, 1, 4}), t.weight({1, stored, 4}),
                  stored == tokens ? ParameterRef{} : t.weight({tokens, stored}, constant)});
  const Value y = t.graph.add(Add{t.graph.add(LayerScale{attend(t, x, 0), t.weight({4})}), x});
  return t.graph.add(Concatenate{
      {t.graph.add(TokenPool{y}), t.graph.add(TokenPool{y, TokenPool::Kind::mean_of_rest})}});
}

/// A gated block with shared key heads, rotary positions and adapters, and then GPT-2's attention.
Value decoder(Toy& t) {
  const Value ids =
      t.input({.kind = ShapeKind::tokens, .width = 4, .vocabulary = 6, .packed = true});
  const ParameterRef table = t.weight({6, 4});
  const Value places = t.graph.add(TokenPart{.ids = ids, .vocabulary = 4});
  const ParameterRef turns = t.weight({4, 2}, constant);
  const auto adapted = [&](const Value& x, const Value& dropped, std::int64_t units) {
    return t.graph.add(AdaptedLinear{
        {x, t.weight({units, 4}, frozen)}, dropped, t.weight({2, 4}), t.weight({units, 2}), 1.5F});
  };
  Value x = t.graph.add(Embedding{ids, table});
  x = t.graph.add(Attention{
      .q = t.graph.add(Rotary{adapted(x, x, 4), places, turns}),
      .k = t.graph.add(Rotary{adapted(x, t.graph.add(Dropout{x, 0.25F}), 2), places, turns}),
      .v = t.linear(x, 2),
      .heads = 2,
      .causal = true});
  x = t.graph.add(Multiply{t.graph.add(Activate{t.linear(x, 4), Activation::gelu_tanh}), x});
  x = t.graph.add(Linear{x, t.weight({4, 12}), t.weight({12}), /*transposed=*/true});
  x = t.graph.add(Attention{.q = x, .k = x, .v = x, .heads = 2, .causal = true});
  return t.graph.add(NextToken{x, table, /*chunk=*/8});
}

/// With more members than one, the gradient would not be that of the loss that is reported.
Value ensemble(Toy& t) {
  const ParameterRef knots = t.graph.declare({.name = "knots", .shape = {3, 2, 4}, .role = frozen});
  const Value x = t.graph.add(Bins{t.input(kVector), 2, knots, t.weight({kVector.channels})});
  return t.graph.add(Average{{t.linear(x, Toy::kOutputs)}});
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
      {"frozen_batch_norm",
       [](Toy& t) { return batch_norm(t, t.learned(kImage), frozen, frozen); }},
      {"layer_norm",
       [](Toy& t) {
         return t.graph.add(LayerNorm{t.learned(kSequence), t.weight({3}), t.weight({3}), 0.25F});
       }},
      {"rms_norm",
       [](Toy& t) {
         return t.graph.add(RmsNorm{t.learned(kSequence), t.weight({3})});
       }},
      {"dropout",
       [](Toy& t) {
         return t.graph.add(Dropout{t.learned(kSequence), 0.4F});
       }},
      {"positions",
       [](Toy& t) {
         Value x = t.graph.add(View{t.learned(kSequence)});
         x = t.graph.add(AddPositions{x, t.weight({x.shape.width, x.shape.channels})});
         return t.graph.add(View{t.graph.add(Activate{x, Activation::tanh})});
       }},
      {"resnet", resnet},
      {"decoder", decoder},
      {"ensemble", ensemble},
      {"packed_text", packed_text},
      {"patches", [](Toy& t) { return patches(t, 5); }},
      {"interpolated_patches", [](Toy& t) { return patches(t, 7); }},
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

}  // namespace

Graph graph_of(const std::string& name) {
  Toy toy;
  return toy.finish(all_cases().at(name)(toy));
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& one : all_cases()) names.push_back(one.first);
  return names;
}

}  // namespace gpurun::graph
