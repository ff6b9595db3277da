#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/core/random.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/graph/compiler.h"
#include "trainer/graph/ops/average.h"
#include "trainer/graph/ops/input.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/reshape.h"
#include "trainer/graph/sliding_window.h"

namespace gpurun::graph {

using Floats = std::vector<float>;

/// A graph under construction.
struct Toy {
  static constexpr std::int64_t kOutputs = 2;
  Graph graph;

  ParameterRef weight(std::vector<std::int64_t> shape,
                      Parameter::Role role = Parameter::Role::trained, ParameterGroup group = {}) {
    const bool filters = shape.size() > 2;
    return graph.declare({.name = "w" + std::to_string(graph.parameters().size()),
                          .shape = std::move(shape),
                          .role = role,
                          .group = group,
                          .channels_last = filters});
  }
  Value input(const Shape& shape) {
    if (shape.packed) {
      return graph.input(shape, {Encoding::packed, 2 + shape.width, 0, 2 + shape.width, kOutputs});
    }
    const Encoding encoding =
        shape.kind == ShapeKind::tokens ? Encoding::tokens32 : Encoding::floats;
    return graph.input(shape, {encoding, shape.count(), 0, shape.count(), kOutputs});
  }
  Value linear(const Value& x, std::int64_t units) {
    return graph.add(Linear{x, weight({units, x.shape.channels}), weight({units})});
  }
  /// An input that depends on trained weights, so that a wrong gradient of it shows in theirs.
  Value learned(const Shape& shape) { return linear(input(shape), shape.channels); }
  /// Ends the graph in a regression on all of `x`, unless that is the end of a language model or of
  /// an ensemble.
  Graph finish(const Value& x) {
    if (!x.shape.packed && graph.all<Average>().empty())
      linear(graph.add(Reshape{x, {.channels = x.shape.count()}}), kOutputs);
    graph.finish();
    return graph;
  }
};

inline SlidingWindow square(const Shape& x, std::int64_t size, std::int64_t stride,
                            std::int64_t pad) {
  const auto slide = [=](std::int64_t cells) {
    return WindowAxis{cells, (cells + 2 * pad - size) / stride + 1, size, stride, pad};
  };
  return {x.kind == ShapeKind::image ? slide(x.height) : WindowAxis{}, slide(x.width)};
}

/// A graph on a device, by default the CPU, with one batch of random rows and random weights.
class ToyRun {
 public:
  static constexpr std::int64_t kRows = 5;

  explicit ToyRun(const Graph& graph, const OptimizerConfig& rule = {.kind = OptimizerKind::sgd},
                  const std::function<std::unique_ptr<Backend>(Communicator&)>& make = nullptr,
                  bool bf16 = false, bool recompute = false)
      : objective_{.loss = LossKind::mse, .rule = rule},
        compiler_(graph, objective_,
                  {.capacity = kRows,
                   .tokens = kRows * graph.longest_row(),
                   .bf16 = bf16,
                   .recompute = recompute}),
        backend_(make ? make(*alone_) : make_cpu_backend(*alone_, 1)) {
    Random random(7, RandomStream::weights);
    const auto draw = [&] { return 1.5F * random.uniform() - 0.75F; };
    for (std::int64_t row = 0; row < kRows; ++row) {
      for (const Input& input : graph.all<Input>()) {
        draw_input(input.row, row, random);
      }
      for (std::int64_t i = 0; i < Toy::kOutputs; ++i) targets_.push_back(draw());
    }
    records_ = {{.values = graph.record_bytes() / 4, .targets = Toy::kOutputs},
                kRows,
                std::as_bytes(std::span(inputs_)),
                std::as_bytes(std::span(targets_))};
    std::iota(rows_.begin(), rows_.end(), 0U);

    Floats weights(graph.layout().total_floats);
    for (const Parameter& parameter : graph.parameters()) {
      for (std::int64_t i = 0; i < parameter.count(); ++i)
        weights[parameter.offset + i] =
            draw() + (parameter.role == Parameter::Role::state ? 1.0F : 0.0F);
    }
    backend_->allocate(compiler_.layout().bytes);
    backend_->write(0, std::as_bytes(std::span(weights)));
    longest_ = graph.longest_row();
    first_ = compile({.rows = kRows, .last = false});
  }

  /// Runs a step's first micro-batch, which leaves the trained weights as they are.
  double loss() {
    run(*first_, kRows);
    return read(compiler_.layout().step_totals).front();
  }
  void run(const MicroBatch& part) {
    const auto program = compile(part);
    run(*program, part.rows);
  }
  void set_weight(std::int64_t at, float value) {
    backend_->write(at * 4, std::as_bytes(std::span(&value, 1)));
  }
  Floats weights() { return read(compiler_.layout().weights); }
  Floats gradients() { return read(compiler_.layout().gradients); }
  [[nodiscard]] const Compiler& compiler() const { return compiler_; }

  static constexpr float kRate = 0.125F;

 private:
  void draw_input(const Shape& shape, std::int64_t row, Random& random) {
    const auto vocabulary = static_cast<std::uint32_t>(shape.vocabulary);
    if (shape.packed) {
      inputs_.push_back(std::bit_cast<float>(static_cast<int>(1 + row % shape.width)));
    }
    for (std::int64_t i = 0; i < shape.count() + (shape.packed ? 1 : 0); ++i) {
      const std::uint32_t mark = shape.packed && i > 1 ? kMarked : 0;
      inputs_.push_back(vocabulary > 0 ? std::bit_cast<float>(random.below(vocabulary) | mark)
                                       : 2 * (1.5F * random.uniform() - 0.75F));
    }
  }
  std::unique_ptr<Executable> compile(MicroBatch part) {
    part.tokens = part.rows * longest_;
    return backend_->compile(compiler_.training(part));
  }
  void run(Executable& program, std::int64_t rows) {
    program.run({&records_,
                 std::span(rows_).first(rows),
                 {.loss_scale = 1.0F / kRows, .learning_rate = kRate}});
  }
  Floats read(const Tensor& tensor) {
    Floats values(tensor.count);
    backend_->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Objective objective_;
  Compiler compiler_;
  std::unique_ptr<Communicator> alone_ = make_single_communicator();
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Executable> first_;
  Floats inputs_, targets_;
  Records records_;
  std::int64_t longest_ = 0;
  std::vector<std::uint32_t> rows_ = std::vector<std::uint32_t>(kRows);
};

}  // namespace gpurun::graph
