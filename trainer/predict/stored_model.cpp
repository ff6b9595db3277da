#include "trainer/predict/stored_model.h"

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/graph/compiler.h"
#include "trainer/program/work.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostActivationBytes = std::int64_t{1} << 30;

ModelCard card_of(const StartingPoint& tensors, const std::string& where) {
  if (const std::optional<ModelCard>& card = tensors.card()) return *card;
  refuse_data(where, "this file holds tensors, but does not describe a model",
              "name a run's model.safetensors; other weights become one by training from them, "
              "with `model.weights`");
}

}  // namespace

StoredModel::StoredModel(const SafetensorsFile& file)
    : tensors_(file),
      card_(card_of(tensors_, file.where())),
      preprocessing_(read_preprocessing(card_.preprocessing, file.where())) {
  const bool regression = card_.target.task == Task::regression;
  format_ = preprocessing_.format();
  format_.targets = regression ? card_.target.outputs() : 1;
  if (preprocessing_.input != card_.input ||
      (regression && std::ssize(card_.target.names) != format_.targets)) {
    refuse_data(file.where(), "its description of the model contradicts itself",
                "copy the file again from its run folder");
  }
  std::vector<LayerSpec> layers = card_.hidden;
  layers.push_back(card_.output);
  network_ = make_network(layers, card_.input, format_, {card_.target.task, card_.target.outputs()}, file.where());
  static_cast<void>(tensors_.check(network_, card_.target));
}

Objective StoredModel::objective() const {
  const Scoring& scoring = card_.scoring;
  return {.loss = scoring.loss,
          .class_weights = scoring.class_weights,
          .label_smoothing = scoring.label_smoothing};
}

std::vector<float> StoredModel::weights() const {
  std::vector<float> weights(static_cast<std::size_t>(network_.layout.total_floats));
  for (const Parameter& parameter : network_.parameters) {
    const auto values = std::span(weights).subspan(parameter.offset, parameter.count());
    tensors_.read({&parameter, 0, parameter.count()}, card_.target, values);
    to_memory_layout(parameter, values);
  }
  return weights;
}

std::int64_t StoredModel::rows_at_once() const {
  const std::int64_t weight_bytes = network_.layout.total_floats * bytes_of(DType::f32);
  const std::int64_t row_bytes = compile_forward(*network_.graph, 1).arena_bytes - weight_bytes;
  return std::clamp<std::int64_t>(kMostActivationBytes / row_bytes, 1, card_.scoring.rows_at_once);
}

double StoredModel::operations_per_row() const { return flops_of(compile_forward(*network_.graph, 1).program); }

}  // namespace gpurun
