#include "trainer/model/network.h"

#include <fmt/core.h>

#include <functional>
#include <numeric>
#include <utility>

#include "trainer/model/forward.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {
namespace {

/// Refuses a list that ends in the sigmoid output that Keras teaches, in either spelling.
void refuse_sigmoid_output(const std::vector<LayerSpec>& layers, const TargetInfo& target) {
  if (layers.empty() || layers.back().activation != Activation::sigmoid) return;
  const bool apart = layers.back().kind == LayerKind::activation && layers.size() > 1;
  const LayerSpec& dense = layers[layers.size() - (apart ? 2 : 1)];
  if (dense.kind != LayerKind::dense || (apart && dense.activation != Activation::none)) return;
  if (dense.width != 1 && dense.width != target.outputs()) return;
  refuse(dense,
         fmt::format("a last dense layer of width {} with sigmoid would squeeze all that the "
                     "model knows before the real output layer",
                     dense.width),
         target.task == Task::classification
             ? "remove it: gpurun adds an output per class, and gives probabilities"
             : "remove it: gpurun adds the output layer, and scales the target itself");
}

/// Takes the output layer off the end of `layers`, or makes one.
LayerSpec take_output(std::vector<LayerSpec>& layers, const TargetInfo& target,
                      const std::string& where) {
  refuse_sigmoid_output(layers, target);
  if (layers.empty()) return {.width = target.outputs(), .where = where};
  LayerSpec last = layers.back();
  if (last.softmax && target.task == Task::regression) {
    refuse(last, "softmax gives the probabilities of classes, but the target is a number",
           "remove it, or set `data.task: classification`");
  }
  if (last.softmax && last.width != target.outputs()) {
    refuse(last,
           fmt::format("this softmax layer has {} units, but the target has {} classes", last.width,
                       target.outputs()),
           "remove it, and gpurun adds the right output layer");
  }
  if (last.kind != LayerKind::dense || last.width != target.outputs() ||
      last.activation != Activation::none) {
    return {.width = target.outputs(), .where = last.where};
  }
  layers.pop_back();
  last.softmax = false;
  return last;
}

void note_batch_norm(const std::vector<LayerSpec>& layers, Network& network) {
  for (const LayerSpec& layer : layers) {
    if (layer.kind == LayerKind::batch_norm) {
      network.has_batch_norm = true;
      network.has_unsynced_batch_norm |= !layer.sync;
    }
    note_batch_norm(layer.layers, network);
  }
}

void lay_out(Network& network) {
  constexpr std::int64_t kFloats = kAlignment / bytes_of(DType::f32);
  for (const bool learned : {true, false}) {
    for (Parameter& parameter : network.parameters) {
      if (parameter.learned != learned) continue;
      parameter.offset = network.total_floats;
      network.total_floats += round_up(parameter.count(), kFloats);
    }
    if (learned) network.learned_floats = network.total_floats;
  }
}

}  // namespace

std::int64_t Parameter::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::int64_t Network::parameter_count() const {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters) count += parameter.learned ? parameter.count() : 0;
  return count;
}

Network make_network(std::vector<LayerSpec> layers, const Shape& input, const RecordFormat& format,
                     const TargetInfo& target, const std::string& where) {
  Network network{.input = input, .format = format, .task = target.task};
  network.output = take_output(layers, target, where);
  network.hidden = std::move(layers);
  note_batch_norm(network.hidden, network);

  // Building a program for one row checks the shapes and declares the parameters.
  Builder builder({.rows = 1, .training = false});
  add_forward(builder, network);
  for (const auto& declared : builder.parameters()) network.parameters.push_back(declared.first);
  network.rows = builder.rows();
  for (const Operation& operation : builder.program().operations) {
    const auto* norm = std::get_if<op::Normalize>(&operation);
    network.needs_two_rows |= norm != nullptr && norm->cells == 1;
  }
  lay_out(network);
  return network;
}

}  // namespace gpurun
