#include "trainer/predict/stored_model.h"

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/graph/compiler.h"
#include "trainer/pretrained/pretrained_model.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/program/operation_info.h"
#include "trainer/state/output_matching.h"

namespace gpurun {
namespace {

/// The tokens that a pretrained language model generates from, unless it was trained on more.
constexpr std::int64_t kUsualContext = 4096;
constexpr std::int64_t kMostActivationBytes = std::int64_t{1} << 30;

ModelMetadata metadata_of(const WeightsFile& tensors, const std::string& where) {
  if (const std::optional<ModelMetadata>& metadata = tensors.metadata()) return *metadata;
  refuse_data(where, "this file holds tensors, but does not describe a model",
              "name a run's model.safetensors; other weights become one by training from them, "
              "with `model.weights`");
}

}  // namespace

StoredModel::StoredModel(const SafetensorsFile& file, const PreparationContext& context)
    : tensors_(file),
      metadata_(metadata_of(tensors_, file.where())),
      preprocessing_(read_preprocessing(metadata_.preprocessing, file.where())) {
  const bool regression = metadata_.target.task == Task::regression;
  format_ = preprocessing_.format();
  format_.targets = metadata_.target.stored_values();
  if (preprocessing_.input != metadata_.input ||
      preprocessing_.language.has_value() != (metadata_.target.task == Task::language_model) ||
      (regression && std::ssize(metadata_.target.names) != format_.targets)) {
    refuse_data(file.where(), "its description of the model contradicts itself",
                "copy the file again from its run folder");
  }
  if (metadata_.pretrained.empty()) {
    std::vector<LayerSpec> layers = metadata_.hidden;
    if (!preprocessing_.language) layers.push_back(metadata_.output);
    network_ = make_network(layers, metadata_.input, format_, output_spec_of(metadata_.target),
                            file.where());
  } else {
    use_pretrained(file.where(), context);
  }
  static_cast<void>(tensors_.check(network_, metadata_.target));
}

void StoredModel::use_pretrained(const std::string& where, const PreparationContext& context) {
  const ModelDescription& description =
      description_.emplace(read_model_description(metadata_.pretrained, where));
  Shape input = metadata_.input;
  if (preprocessing_.language) {
    input.width =
        std::max(input.width, std::min(pretrained_input(description).shape.width, kUsualContext));
    format_.values = format_.width = 2 + input.width;
  }
  network_ = make_pretrained_network(description, input, format_, output_spec_of(metadata_.target));
  if (description.base.empty()) return;
  const auto base =
      std::make_shared<PretrainedModel>(description.source, true, context, hub::Variables{});
  if (base->identity() != description.base) {
    refuse_data(
        where,
        "these adapters were trained on other weights than " + description.source + " has now",
        "put the model back there as it was");
  }
  base->match(network_, metadata_.target);
  base_ = base;
}

std::string weights_file_for(const PretrainedModel& published) {
  ModelDescription description = published.description();
  PretrainedInput input = pretrained_input(description);
  if (!input.causal) {
    refuse_data(input.name, "this is no language model, so it cannot generate text",
                "name one of GPT-2's, Llama's or Qwen2's family");
  }
  input.shape.width = std::min(input.shape.width, kUsualContext);
  description.tokenizer.clear();
  description.base = published.identity();
  const Preprocessing preprocessing{
      .input = input.shape, .encoding = Encoding::packed, .language = LanguageEncoder(input)};
  return safetensors_header(
      {}, write_model_metadata({.input = input.shape,
                                .preprocessing = write_preprocessing(preprocessing),
                                .target = {.task = Task::language_model},
                                .pretrained = write_model_description(description)}));
}

Objective StoredModel::objective() const {
  const Scoring& scoring = metadata_.scoring;
  return {.loss = scoring.loss,
          .class_weights = scoring.class_weights,
          .label_smoothing = scoring.label_smoothing};
}

void StoredModel::read(const Slice& slice, std::span<float> values) const {
  if (slice.parameter->in_base) {
    base_->read(slice, values);
  } else {
    tensors_.read(slice, metadata_.target, values);
  }
}

void StoredModel::for_each_slice(
    const std::function<void(const Slice&, std::span<const float>)>& visit) const {
  std::vector<float> values;
  for (const Parameter& parameter : network_.parameters) {
    for (const Slice& slice : slices_of(parameter)) {
      values.resize(slice.count);
      read(slice, values);
      to_memory_layout(parameter, values);
      visit(slice, values);
    }
  }
}

std::vector<float> StoredModel::weights() const {
  std::vector<float> weights(static_cast<std::size_t>(network_.layout.total_floats));
  for_each_slice([&](const Slice& slice, std::span<const float> values) {
    std::ranges::copy(values, weights.begin() + slice.offset());
  });
  return weights;
}

std::int64_t StoredModel::rows_at_once() const {
  const std::int64_t weight_bytes = network_.layout.total_floats * bytes_of(DType::f32);
  const std::int64_t row_bytes = compile_forward(*network_.graph, 1).arena_bytes - weight_bytes;
  return std::clamp<std::int64_t>(kMostActivationBytes / row_bytes, 1,
                                  metadata_.scoring.rows_at_once);
}

double StoredModel::operations_per_row() const {
  constexpr std::int64_t kUsualTokens = 64;
  const std::int64_t tokens = std::min(network_.graph->longest_row(), kUsualTokens);
  return flops_of(compile_forward(*network_.graph, 1, tokens).program);
}

}  // namespace gpurun
